import re
from bisect import bisect_right

import pytest
import transformers

from relayloop.bench import exact_log_odds
from relayloop.bench.families.family import INVARIANCE_EDGES, ORDER_EDGE
from relayloop.bench.families.supports import BEYOND_SUPPORT, SHIFT_SUPPORTS
from relayloop.models.local.chat import ChatTokenizer
from relayloop.train.narrow.auxiliary_targets import TERM, generate_targets
from relayloop.train.objectives import OBJECTIVES
from relayloop.train.wide.datasets import WideDataset
from tests.tiny_models import SMOLLM2_ID


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMOLLM2_ID)


@pytest.fixture(scope="module")
def token_texts(tokenizer):
    return tokenizer.batch_decode([[token_id] for token_id in range(len(tokenizer))])


@pytest.fixture(scope="module")
def dataset(token_texts):
    return WideDataset(token_texts, "train", seed=17)


@pytest.fixture(scope="module")
def relay_free_examples(dataset):
    return [example for index in range(80) for example in dataset.draw_relay_free_batch(index, 8)]


@pytest.fixture(scope="module")
def families(dataset):
    return [dataset.draw_family(index) for index in range(150)]


def test_training_data_excludes_held_out_words_and_numbers(relay_free_examples, families):
    domain_shift = SHIFT_SUPPORTS["domain"]
    prior_shift = SHIFT_SUPPORTS["prior"]
    held_out_phrases = ["record type", "logged", "basis", *domain_shift.names]
    for domain in domain_shift.domains:
        held_out_phrases += [domain.check, *domain.outcomes, domain.question.split()[2]]
    held_out_pattern = re.compile(rf"\b({'|'.join(held_out_phrases)})\b", re.IGNORECASE)
    for example in relay_free_examples + [family["h11"] for family in families]:
        context = example.transcript.context
        assert not held_out_pattern.search(example.prompt)
        assert context.prior not in prior_shift.priors + BEYOND_SUPPORT.priors
        assert set(context.sources.values()).isdisjoint(
            prior_shift.records + BEYOND_SUPPORT.records
        )


def test_the_task_only_agent_sees_no_relay_in_either_stage(relay_free_examples, families):
    views = [family[name] for family in families for name in OBJECTIVES["task-only"].views]
    for example in relay_free_examples + views:
        for report in example.transcript.reports:
            assert report.observed
            assert not report.cites
            assert report.score is None


def test_wide_families_have_the_relations_of_the_papers_views(families):
    for family in families:
        assert set(family) == set(OBJECTIVES["lqet"].views)
        log_odds = {name: exact_log_odds(view.transcript) for name, view in family.items()}
        for before, after in (*INVARIANCE_EDGES, ORDER_EDGE):
            assert log_odds[after] == pytest.approx(log_odds[before])
        assert len(family["h10"].transcript.reports) > len(family["h00"].transcript.reports)
        assert len(family["h11"].transcript.roots) == len(family["h10"].transcript.roots) + 1


def test_held_out_worlds_use_other_names(token_texts, relay_free_examples):
    def collect_names(transcripts):
        return {name for each in transcripts for name in each.context.sources if name.islower()}

    test_data = WideDataset(token_texts, "test", seed=17)
    test_names = collect_names(map(test_data.draw_range_transcript, range(300)))
    assert len(test_names) > 100
    assert test_names.isdisjoint(collect_names(each.transcript for each in relay_free_examples))


def test_auxiliary_terms_sum_to_the_exact_log_odds(relay_free_examples):
    for example in relay_free_examples:
        terms = [target.value for target in generate_targets(example) if target.kind == TERM]
        assert len(terms) == 1 + len(example.transcript.roots)
        assert sum(terms) == pytest.approx(exact_log_odds(example.transcript))


def test_auxiliary_targets_align_with_their_tokens(relay_free_examples, tokenizer):
    chat_tokenizer = ChatTokenizer(tokenizer, None, None)
    for example in relay_free_examples[::10]:
        context = example.transcript.context
        expected_words = {word.lower() for word in (*context.sources, *context.outcomes)}
        [tokens] = chat_tokenizer.encode_prompts([example.prompt])
        token_ends = chat_tokenizer.compute_token_end_offsets(example.prompt)
        for kind, offset, value in generate_targets(example):
            if kind == "word":
                first_index = bisect_right(token_ends, value[0])
                last_index = bisect_right(token_ends, value[-1])
                decoded = tokenizer.decode(list(tokens[first_index : last_index + 1]))
                assert decoded.strip().lower() in expected_words
            elif kind != "word_attention":
                assert tokenizer.decode(tokens[bisect_right(token_ends, offset)]) == "\n"
