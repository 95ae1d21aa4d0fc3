"""What `check` refuses, and the sizes on which that depends."""

import random
import tracemalloc
from collections import Counter
from importlib import import_module

import numpy as np
import pytest

from relayloop import sim
from relayloop.bench import InputError
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup import degree_counter
from relayloop.sim.studies.minimum_size import compute_observation_bounds, count_minimum_reports
from tests.sim.scenario_builders import run_model


def build_scenario(source_keys=None, people_keys=None, **keys):
    return {
        "world": {"prior": 0.4},
        "cast": {
            "sources": {"kind": "source", **(source_keys or {})},
            "people": {"kind": "human", **(people_keys or {})},
        },
        "network": {"kind": "chain"},
        **keys,
    }


def estimate_scenario(scenario, **options):
    return sim.estimate(sim.load_study(scenario), **options)


def set_memory_limit(monkeypatch, byte_count):
    module = import_module("relayloop.sim.studies.estimate")
    monkeypatch.setattr(module, "get_memory_limit_bytes", lambda: byte_count)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (build_scenario({"count": 20_001}), "at least 20,002 observations"),
        (build_scenario({"count": 10_000, "observes": [0, 2]}), "at least 20,001 observations"),
        (build_scenario({"count": 100, "rate": 0.5}, rounds=1000), "observations in one episode"),
        (
            build_scenario({}, {"count": 3000, "speaks": "belief"}, rounds=1000),
            "at least 3,000,002 reports",
        ),
        (
            build_scenario({}, {"count": 1500}, network={"kind": "complete"}),
            "at least 2,250,002 reports",
        ),
        (build_scenario(sweep={"cast.sources.count": [1, 30_000]}), "cast.sources.count = 30000"),
        (build_scenario({}, {"count": 5000}, network={"kind": "complete"}), "limit is 10,000,000"),
        (
            build_scenario({}, {"count": 2000}, network={"kind": "small-world", "degree": 4000}),
            "cannot be built on 2001 agents",
        ),
        ({"models": {"m": {"name": "base", "adapter": "./missing"}}}, "models.m: .*missing"),
    ],
)
def test_a_study_that_must_fail_is_refused(scenario, message):
    with pytest.raises(InputError, match=message):
        estimate_scenario(scenario)


def test_a_study_at_the_observation_limit_is_accepted():
    source_keys = {"count": 19_999, "observes": [0, 0, 3]}  # there is no round 3
    assert estimate_scenario(build_scenario(source_keys)).warnings == []


@pytest.mark.parametrize(
    "scenario",
    [
        build_scenario({"count": 100, "rate": 0.2}, {"speaks": "nothing"}, rounds=1000),
        build_scenario({}, {"count": 300, "speaks": "belief"}, rounds=100, lineage={"pose": 0.9}),
    ],
)
def test_a_study_that_may_exceed_the_observation_limit_has_a_warning(scenario):
    [warning] = estimate_scenario(scenario).warnings
    assert "stops at 20,000" in warning


def test_a_run_far_beyond_the_memory_is_refused_unless_it_runs_elsewhere(monkeypatch, tmp_path):
    scenario = build_scenario({}, {"count": 50})
    memory_bytes = estimate_scenario(scenario).memory_bytes
    set_memory_limit(monkeypatch, memory_bytes // 2)
    [warning] = estimate_scenario(scenario).warnings
    assert "GiB of memory" in warning
    set_memory_limit(monkeypatch, memory_bytes // 5)
    with pytest.raises(InputError, match="GiB of memory"):
        sim.run(scenario, out="out")
    assert not (tmp_path / "out").exists()
    assert estimate_scenario(scenario, is_remote=True).warnings == []


@pytest.mark.parametrize(
    ("network", "people_keys"),
    [
        ({"kind": "complete"}, {}),
        ({"kind": "random", "probability": 0.9}, {}),
        ({"kind": "blocks"}, {}),
        ({"kind": "small-world", "degree": 1000}, {}),
        ({"kind": "scale-free", "links": 500}, {}),
        ({"kind": "chain"}, {"hub": "both"}),
    ],
)
def test_a_dense_network_is_checked_without_building_it(monkeypatch, network, people_keys):
    set_memory_limit(monkeypatch, 2**35)
    people_keys = {"count": 2999, "speaks": "belief", **people_keys}
    study = sim.load_study(build_scenario({}, people_keys, network=network, replicates=2))
    tracemalloc.start()
    try:
        report_count = sim.estimate(study).reports
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert report_count == 2 + 3 * 2999
    assert peak_bytes < 2**23


def sample_scenario(seed, network):
    rng = random.Random(seed)
    groups = [
        {"kind": "source", "observes": rng.choice([[0], [1], [0, 0, 2, 9]])},
        {"kind": "human", "relay": {"rule": rng.choice(["confidence", "fixed", "threshold"])}},
        {"kind": "human", "speaks": rng.choice(["relays", "belief", "verdict", "nothing"])},
        {"kind": "model", "audience": rng.choice(["public", "private"])},
    ]
    for group in groups:
        group["count"] = rng.randint(2, 3)
        group["hub"] = rng.choice(["both", "speaks", "listens"]) if rng.random() < 0.2 else "none"
    rng.shuffle(groups)
    groups[0]["hub"] = "none"
    return {
        "model": "exact",
        "rounds": rng.randint(0, 4),
        "activation": rng.choice(["sequential", "synchronous", "random"]),
        "remedy": rng.choice([{}, {}, {"max_depth": 1}]),
        "world": {"prior": 0.4, "probe": rng.random() < 0.5},
        "cast": {f"g{index}": group for index, group in enumerate(groups)},
        "network": network,
    }


@pytest.mark.parametrize("kind", ["complete", "chain", "star"])
def test_a_simulated_run_is_within_the_bounds(kind):
    for seed in range(25):
        scenario = sample_scenario(seed, {"kind": kind, "directed": seed % 2 == 1})
        [condition] = sim.load_study(scenario).conditions
        ledger = run_model(condition.compiled).ledger
        minimum_count = count_minimum_reports(condition.compiled)
        assert minimum_count <= len(ledger.messages) <= condition.run_size.report_count
        assert set(compute_observation_bounds(condition.compiled)) == {len(ledger.true.roots)}


@pytest.mark.parametrize(
    ("network", "replicate_count"),
    [
        ({"kind": "complete"}, 1),
        ({"kind": "complete", "directed": True}, 1),
        ({"kind": "random", "probability": 0.3, "directed": True}, 300),
        ({"kind": "blocks", "count": 3, "within": 0.9, "between": 0.2}, 300),
        ({"kind": "small-world", "degree": 2}, 300),
        ({"kind": "scale-free"}, 300),
    ],
)
def test_expected_degrees_equal_those_of_generated_graphs(monkeypatch, network, replicate_count):
    monkeypatch.setattr(degree_counter, "_MAX_GENERATED_EDGES", 0)
    for seed in range(10 if replicate_count == 1 else 1):
        compiled = sim.load_study(sample_scenario(seed, network)).conditions[0].compiled
        names = compiled.agent_names
        is_speaker = np.arange(len(names)) % 3 > 0
        degrees = degree_counter.DegreeCounter(compiled, RunRng(0, None, 0))
        incoming, outgoing = Counter(), Counter()
        for replicate in range(replicate_count):
            edges = compiled.network.generate_edges(RunRng(0, None, replicate))
            outgoing.update(edge[0] for edge in edges)
            incoming.update(edge[1] for edge in edges if is_speaker[names.index(edge[0])])
        tolerance = 0 if replicate_count == 1 else 0.3
        for counts, expected in [
            (degrees.count_speakers(is_speaker), incoming),
            (degrees.listener_counts, outgoing),
        ]:
            means = [expected[name] / replicate_count for name in names]
            assert counts == pytest.approx(means, abs=tolerance)
