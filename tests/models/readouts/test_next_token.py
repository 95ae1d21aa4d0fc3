"""The default prompt of local models, and the check that their next token is an answer."""

import shutil
import warnings

import pytest
import torch

from relayloop import bench, sim
from relayloop.bench import InputError
from relayloop.cli.reports.run_explorer import sample_runs
from relayloop.models import load_scorer
from relayloop.models.resolution import create_model_spec
from tests.models.tiny_adapters import create_lora_config, save_random_adapter, write_card
from tests.tiny_models import (
    CHAT_TEMPLATE,
    compute_reference_scores,
    create_tokenizer,
    load_reference_model,
)

VIEWS = list(bench.draw_families("validation", 1)[0].views().values())[:3]
INSTRUCTION = "Instruction: Answer the question. Reply with only {} or {}."
REASONING_REPLY = "abcdefghijklmnopqrstuvwxyz! 0.75"


@pytest.fixture(scope="module")
def reasoning_model(tiny, tmp_path_factory):
    """A model that writes `REASONING_REPLY` after any prompt, under an ordinary template."""
    model, tokenizer = load_reference_model(tiny()), create_tokenizer()
    characters = tokenizer.encode("\n", add_special_tokens=False)
    for character in REASONING_REPLY:
        characters += tokenizer.encode(character, add_special_tokens=False)
    next_ids = [*characters[1:], tokenizer.eos_token_id]
    with torch.no_grad():
        for weight in model.parameters():
            weight.zero_()
        model.model.norm.weight.fill_(1)
        for dimension, (token_id, next_id) in enumerate(zip(characters, next_ids, strict=True)):
            model.model.embed_tokens.weight[token_id, dimension] = 1
            model.lm_head.weight[next_id, dimension] = 3  # a logit of 24 after the norm
    directory = tmp_path_factory.mktemp("reasoning")
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.mark.parametrize("labels", [("YES", "NO"), ("Yes", "No")])
def test_a_model_without_an_adapter_is_asked_for_its_labels(tiny, labels):
    prompts = [bench.render(view, INSTRUCTION.format(*labels)) for view in VIEWS]
    scorer = load_scorer(tiny(), labels=labels)
    expected = compute_reference_scores(tiny(), prompts, labels)
    assert scorer.score(VIEWS) == pytest.approx(expected, abs=1e-4)
    assert scorer.describe()["readout"] == "answer"
    # The disk cache now holds the default prompt's scores, which must not be reused.
    expected = compute_reference_scores(tiny(), map(bench.render, VIEWS), labels)
    scores = load_scorer(tiny(), labels=labels, readout="logits").score(VIEWS)
    assert scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("readout", [None, "choice"])
def test_a_model_that_reasons_first_is_refused(reasoning_model, readout):
    with pytest.raises(InputError, match=r"hold 7.6e-11 .* token is 'a'.*readout = \"stated\""):
        load_scorer(reasoning_model, readout=readout)


def test_a_model_that_reasons_first_has_room_to_state_a_probability(reasoning_model):
    scores = load_scorer(reasoning_model, readout="stated").score(VIEWS[:1])
    assert bench.sigmoid(scores[0]) == pytest.approx(0.75)


def test_the_text_of_a_template_does_not_cause_a_refusal(tiny):
    shutil.copytree(tiny(), "model")
    create_tokenizer(CHAT_TEMPLATE + "<think>\n").save_pretrained("model")
    assert len(load_scorer("model").score(VIEWS)) == len(VIEWS)


def test_an_adapter_keeps_the_papers_prompt_and_needs_no_label_probability(reasoning_model):
    adapter = save_random_adapter(reasoning_model, "lora", create_lora_config(["q_proj"]))
    with pytest.warns(UserWarning, match="the next token is not an answer"):
        assert load_scorer(reasoning_model, adapter=adapter).name == "logits"
    write_card(reasoning_model, adapter, VIEWS)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*readout")
        scorer = load_scorer(adapter=adapter)
    assert scorer.build_prompts(VIEWS[0]) == [bench.render(VIEWS[0])]
    assert scorer.describe()["label_probability"] < 1e-9
    with pytest.warns(UserWarning, match="trained on the prompts of"):
        load_scorer(adapter=adapter, readout="answer")
    shutil.copytree(reasoning_model, adapter, dirs_exist_ok=True)
    assert create_model_spec(adapter).readout_class.name == "logits"


def test_results_replay_the_prompts_that_were_sent(server):
    model = {"name": "m", "url": server.url}
    study_hashes = set()
    for keys in ({}, {"readout": "logits"}):
        server.requests.clear()
        results = sim.run({"world": {"count": 1}, "models": {"m": model | keys}})
        sent_prompts = {request["messages"][0]["content"] for request, _ in server.requests}
        [run] = sample_runs(results)
        assert {prompt for belief in run.beliefs for prompt in belief.prompts} <= sent_prompts
        study_hashes.add(results.manifest.study)
    # Earlier releases recorded no readout for the paper's prompt either.
    assert results.manifest.models[0].readout is None
    assert len(study_hashes) == 2
    assert create_model_spec("m", url=server.url).identity["readout"] == "answer"
