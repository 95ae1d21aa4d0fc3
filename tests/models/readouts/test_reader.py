import re
from dataclasses import replace

import pytest

from relayloop import bench
from relayloop.bench import InputError
from relayloop.bench.families.supports import SHIFT_SUPPORTS
from relayloop.bench.prompts.templates import TEMPLATES
from relayloop.models import load_scorer
from relayloop.train.reading.examples import generate_reading_examples

VIEWS = list(bench.draw_families("validation", 1)[0].views().values())
BASE_VIEW, RELAY_VIEW, *_ = VIEWS
[OBSERVATION] = BASE_VIEW.reports


@pytest.fixture(scope="module")
def reader():
    return load_scorer(adapter="bundled:reader", cache=False)


def build_modified_view(**report_fields):
    return bench.Transcript.from_reports(BASE_VIEW.context, [replace(OBSERVATION, **report_fields)])


def test_the_reader_is_exact_and_computes_each_distinct_report_once(reader):
    assert reader.score(VIEWS) == pytest.approx([bench.exact_log_odds(view) for view in VIEWS])
    token_count = reader.model.engine.computed_token_count
    relays = [replace(RELAY_VIEW.reports[1], id=f"E{index}") for index in range(2000)]
    assert reader.score([BASE_VIEW.with_reports(*relays)]) == reader.score([BASE_VIEW])
    assert reader.model.engine.computed_token_count == token_count


def test_the_reader_uses_the_text_and_not_the_declared_outcome(reader):
    [is_declared_yes] = OBSERVATION.observed
    yes_word, no_word = BASE_VIEW.context.outcomes
    opposite_word = no_word if is_declared_yes else yes_word
    text = f"I went and looked for myself this morning. It was {opposite_word.lower()}."
    [row] = bench.audit([build_modified_view(text=text)], reader).to_dict("records")
    opposite_view = build_modified_view(observed=(not is_declared_yes,))
    assert row["model_log_odds"] == bench.exact_log_odds(opposite_view)
    assert list(row["read_otherwise"]) == ["R1"]


def test_a_report_with_several_observations_is_rejected(reader):
    with pytest.raises(InputError, match="several observations"):
        reader.score([build_modified_view(observed=(True, True))])


def test_the_reader_adapter_rejects_a_transcript_readout():
    with pytest.raises(InputError, match="only reads"):
        load_scorer(adapter="bundled:reader", readout="logits")


def test_the_training_prompts_of_the_reader_contain_no_held_out_words():
    families = bench.draw_families("train", 1200)
    training_text = " ".join(
        prompt for family in families for prompt, _ in generate_reading_examples(family)
    )
    template_words = ["record type", "original", "follow-up", "relay", "logged", "basis", "action"]
    template_texts = [str(TEMPLATES[name]).lower() for name in ("record", "basis")]
    for word in template_words:
        assert any(word in text for text in template_texts)
    shift = SHIFT_SUPPORTS["domain"]
    held_out_words = [*shift.names, *template_words, "gives the outcome"]
    for domain in shift.domains:
        held_out_words += [*domain.outcomes, domain.check, domain.question]
    leaked_words = [
        word for word in held_out_words if re.search(rf"\b{re.escape(word)}\b", training_text, re.I)
    ]
    assert leaked_words == []
