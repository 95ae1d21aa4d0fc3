"""The workloads of the scoring benchmarks: prompts, in the batches that relayloop would receive.

Each workload is a function of `family_count`, which sets its size, and `seed`.
"""

from collections.abc import Sequence
from itertools import pairwise

from relayloop import sim
from relayloop.bench import Transcript, draw_families, render
from relayloop.bench.weighting.grid import generate_cases
from relayloop.common.rng import KeyedRng
from relayloop.models import load_scorer

Batches = list[list[str]]

_MODEL_AGENT_COUNT = 4
_GRID_REPORTS_PER_FAMILY = 4
_UNRELATED_PROMPTS_PER_FAMILY = 2


class _RecordingScorer:
    """Records each batch and returns exact scores, so that the prompts depend on no model."""

    def __init__(self) -> None:
        self.batches: Batches = []

    def score(self, transcripts: Sequence[Transcript]) -> Sequence[float]:
        self.batches.append(list(map(render, transcripts)))
        return load_scorer("exact").score(transcripts)


def _record_batches(scenarios: Sequence[sim.Scenario], family_count: int) -> Batches:
    """Run `scenarios` in lockstep, and return the batches that their `exact` model receives."""
    recorder = _RecordingScorer()
    runs = [
        sim.FeedbackModel(scenario, family=family_index, scorers={"exact": recorder})
        for scenario in scenarios
        for family_index in range(family_count)
    ]
    while runs[0].running:
        sim.lockstep(runs)
    return recorder.batches


def build_static_batches(family_count: int, seed: int) -> Batches:
    """Return one batch with every view of `family_count` families."""
    families = draw_families("iid", family_count, seed)
    return [[render(view) for family in families for view in family.views().values()]]


def build_loop_batches(family_count: int, seed: int) -> Batches:
    """Return the batches of the paper's loop on `family_count` families, at two trust values."""
    scenarios = [
        sim.Scenario(model="exact", seed=seed, trust={"initial": initial_trust})
        for initial_trust in (0.2, 0.8)
    ]
    return _record_batches(scenarios, family_count)


def build_multi_agent_batches(family_count: int, seed: int) -> Batches:
    """Return two rounds of four fully connected model agents, on `family_count` / 4 families."""
    cast = {"source": {"kind": "source"}, "agents": {"kind": "model", "count": _MODEL_AGENT_COUNT}}
    scenario = sim.Scenario(model="exact", seed=seed, rounds=2, activation="synchronous", cast=cast)
    return _record_batches([scenario], max(1, family_count // _MODEL_AGENT_COUNT))


def build_consultation_batches(person_count: int, round_count: int, seed: int) -> Batches:
    """Return a batch for each round of `shared-assistant`, with the hub `speaks`."""
    cast = {
        "people": {"kind": "human", "count": person_count, "observes": [0], "speaks": "belief"},
        "assistant": {"kind": "model", "audience": "private", "hub": "speaks"},
    }
    scenario = sim.Scenario(
        model="exact",
        seed=seed,
        rounds=round_count,
        activation="synchronous",
        world={"question": "Is the tap water safe?", "reliability": 0.56, "probe": False},
        trust={"rule": "fixed", "initial": 0.8},
        cast=cast,
        network={"kind": "small-world", "degree": 2},
    )
    return _record_batches([scenario], family_count=1)[:round_count]


def build_grid_batches(family_count: int, seed: int) -> Batches:
    """Return one batch: the weighting study's listed cases of up to 4 * `family_count` reports."""
    reliability = 0.55
    shuffle_index = 0
    max_reports = _GRID_REPORTS_PER_FAMILY * family_count
    cases = generate_cases("food", reliability, shuffle_index, max_reports)
    return [[render(case.build_transcript(seed)) for case in cases if case.format == "listed"]]


def build_unrelated_batches(family_count: int, seed: int) -> Batches:
    """Return one batch of 2 * `family_count` prompts, whose shuffled words share no prefix."""
    families = draw_families("iid", _UNRELATED_PROMPTS_PER_FAMILY * family_count, seed)
    prompts = []
    for index, family in enumerate(families):
        words = render(family.views()["h10"]).split()
        prompts.append(" ".join(KeyedRng(seed, index).shuffle_items(words)))
    return [prompts]


def build_single_prompt_batches(family_count: int, seed: int) -> Batches:
    """Return `family_count` batches of one prompt. Each is to be scored with an empty cache."""
    families = draw_families("iid", family_count, seed)
    return [[render(family.build_base_view())] for family in families]


WORKLOADS = {
    "static": build_static_batches,
    "loop": build_loop_batches,
    "agents": build_multi_agent_batches,
    "grid": build_grid_batches,
    "unrelated": build_unrelated_batches,
    "single": build_single_prompt_batches,
}
"""The workloads, by the names that `perf.scoring --only` takes."""


def count_common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    """Return the number of leading tokens that `first` and `second` share."""
    for index, (first_token, second_token) in enumerate(zip(first, second, strict=False)):
        if first_token != second_token:
            return index
    return min(len(first), len(second))


def count_distinct_tokens(prompts: Sequence[Sequence[int]]) -> int:
    """Return the size of the prefix tree of `prompts`, the fewest tokens a scorer can compute."""
    sorted_prompts = sorted(map(tuple, prompts))
    return sum(
        len(prompt) - count_common_prefix(previous, prompt)
        for previous, prompt in pairwise([(), *sorted_prompts])
    )
