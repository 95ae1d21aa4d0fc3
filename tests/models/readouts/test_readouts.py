import math

import pytest

from relayloop import bench, sim
from relayloop.models import load_scorer
from relayloop.models.readouts.choice import ChoiceReadout
from tests.mock_server import build_completion
from tests.models.tiny_adapters import create_lora_config, save_random_adapter, write_card
from tests.tiny_models import compute_reference_scores

BASE_VIEW, RELAY_VIEW, *_ = bench.draw_families("validation", 1)[0].views().values()


@pytest.fixture(scope="module")
def base_view_adapter(tiny, tmp_path_factory):
    """An adapter whose training ranges cover `BASE_VIEW`, which has one report, and no more."""
    directory = save_random_adapter(tiny(), tmp_path_factory.mktemp("lora"), create_lora_config())
    write_card(tiny(), directory, [BASE_VIEW])
    return directory


@pytest.mark.parametrize(
    ("readout", "expected"),
    [
        ("logits", [False, True]),
        ("choice", [False, True]),
        ("stated", [False, True]),
        ("read", [None, None]),
    ],
)
def test_only_transcript_readouts_report_outside_training(base_view_adapter, readout, expected):
    scorer = load_scorer(adapter=base_view_adapter, readout=readout)
    scores = scorer.try_score([BASE_VIEW, RELAY_VIEW])
    assert [score.outside_training for score in scores] == expected


def test_outside_training_is_none_without_a_card(tiny):
    [score] = load_scorer(tiny()).try_score([BASE_VIEW])
    assert score.outside_training is None


def test_the_choice_readout_averages_both_option_orders(tiny):
    prompts = ChoiceReadout.build_prompts(RELAY_VIEW)
    assert "A) YES B) NO" in prompts[0]
    assert "A) NO B) YES" in prompts[1]
    yes_first, no_first = compute_reference_scores(tiny(), prompts, ("A", "B"))
    [score] = load_scorer(tiny(), readout="choice").try_score([RELAY_VIEW])
    assert score.log_odds == pytest.approx((yes_first - no_first) / 2, abs=1e-4)
    assert bool(score.flag) == (yes_first * no_first > 0)


def test_a_simulation_flags_a_stated_certainty_and_fails_on_a_truncated_reply(server):
    model = {"name": "m", "url": server.url, "readout": "stated", "certainty": 0.99}
    study = {"world": {"count": 1}, "models": {"m": model}}
    server.responder = lambda prompt, _: build_completion(
        text="1.0" if "[R2]" in prompt else "0.75"
    )
    results = sim.run(study)
    assert list(results.beliefs["log_odds"]) == pytest.approx([math.log(3)] + [math.log(99)] * 4)
    assert list(results.beliefs["flag"].dropna()) == ["censored"] * 4
    assert list(results.summary["flagged"]) == [0.8]
    server.responder = lambda *_: build_completion(text="0.7", finish_reason="length")
    with pytest.raises(sim.RunsFailed, match="does not end"):
        sim.run(study, out="truncated")
