"""A study stores a run as it goes, and its tables equal those of a run that is held whole."""

import pickle
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from relayloop import sim
from relayloop.bench import InputError
from relayloop.execution.spooled_table import SpooledTable
from relayloop.sim.results import table_builder
from relayloop.sim.results.columns import DETAIL_TABLES
from relayloop.sim.rules.belief import BELIEF_RULES
from relayloop.sim.rules.trust import TRUST_RULES
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.studies import batch_runner
from relayloop.sim.studies.job import StudyJob
from tests.sim.scenario_builders import (
    MIXED_SCENARIO,
    allow_spooling,
    read_spooled_table,
    run_single_task,
)


def build_crowd(rule="neglect", **keys):
    return {
        "rounds": 5,
        "activation": "synchronous",
        "belief": {"rule": rule},
        "world": {"reliability": 0.7},
        "cast": {
            "sources": {"kind": "source", "count": 2, "observes": [0, 3]},
            "reporters": {"kind": "human", "count": 4, "speaks": "belief"},
            "forgetters": {"kind": "human", "speaks": "belief", "memory": 3},
            "relayer": {"kind": "human"},
        },
        "network": {"kind": "small-world"},
        **keys,
    }


def compute_tables(scenario):
    """Return the rows of each table of the one task of `scenario`, with NaN as a string."""
    return {name: repr(table.to_pylist()) for name, table in run_single_task(scenario).items()}


@pytest.fixture
def stream_eagerly(monkeypatch):
    monkeypatch.setattr(batch_runner, "_MIN_RELEASED_ROWS", 0)
    monkeypatch.setattr(table_builder, "_BATCH_ROW_COUNT", 40)
    monkeypatch.setattr(table_builder, "_SPOOLED_ROW_COUNT", 60)


@pytest.mark.usefixtures("stream_eagerly")
@pytest.mark.parametrize(
    "scenario",
    [
        *(build_crowd(rule) for rule in BELIEF_RULES),
        build_crowd(lineage={"drop": 0.1, "pose": 0.1, "flip": 0.1}, episodes=2),
        build_crowd(activation="random", replicates=3, remedy={"max_depth": 2}),
        build_crowd(network={"kind": "chain", "directed": True}, activation="sequential"),
        build_crowd(sweep={"trust.initial": [0.1, 0.11, 0.9]}, episodes=2),
        MIXED_SCENARIO,
    ],
)
def test_streamed_tables_equal_those_of_a_whole_run(monkeypatch, scenario):
    streamed = compute_tables(scenario)
    monkeypatch.setattr(CompiledScenario, "exposes_model", True)
    monkeypatch.setattr(table_builder, "_BATCH_ROW_COUNT", 10**6)
    monkeypatch.setattr(table_builder, "_SPOOLED_ROW_COUNT", 10**6)
    assert "'error': None" in streamed["runs"]
    assert streamed == compute_tables(scenario)


@pytest.mark.usefixtures("stream_eagerly")
@pytest.mark.parametrize("replicates", [1, 2])
def test_a_run_that_fails_late_keeps_only_its_error(monkeypatch, replicates):
    def update_trust(trust, encounter):
        return 2.0 if encounter.episode == 1 and encounter.round == 4 else trust

    monkeypatch.setitem(TRUST_RULES, "failing", lambda: update_trust)
    scenario = build_crowd(episodes=2, replicates=replicates, trust={"rule": "failing"})
    tables = compute_tables(scenario)
    assert tables["runs"].count("'run':") == tables["runs"].count("got 2.0") == replicates
    assert {tables[name] for name in [*DETAIL_TABLES, "group_runs"]} == {"[]"}


@pytest.mark.usefixtures("stream_eagerly")
def test_an_unlisted_rule_that_reads_released_messages_fails(monkeypatch):
    monkeypatch.setitem(BELIEF_RULES, "reading", lambda: lambda mind: len(mind.messages))
    assert "TRANSCRIPT_RULES" in compute_tables(build_crowd("reading"))["runs"]


def count_all_beliefs(model):
    return len(model.log.beliefs) + sum(len(record.beliefs) for record in model.finished_episodes)


@pytest.mark.usefixtures("stream_eagerly")
def test_a_users_endpoint_reads_all_logs():
    results = sim.run(build_crowd(episodes=2), {"endpoints.rows": count_all_beliefs})
    assert list(results.runs["rows"]) == [6 * 7, 2 * 6 * 7]


@pytest.mark.parametrize("key", ["rounds", "episodes"])
def test_memory_does_not_grow_with_the_length_of_a_run(monkeypatch, key):
    monkeypatch.setattr(batch_runner, "_MIN_RELEASED_ROWS", 100)
    monkeypatch.setattr(table_builder, "_BATCH_ROW_COUNT", 100)
    monkeypatch.setattr(table_builder, "_SPOOLED_ROW_COUNT", 100)

    def measure_peak_bytes(factor):
        job = StudyJob(sim.load_study(build_crowd(**{key: factor * {"rounds": 15}.get(key, 3)})))
        [task] = job.plan_tasks()
        tracemalloc.start()
        job.run_task(allow_spooling(task), {}, lambda completed: None)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(1)  # fills the caches
    assert measure_peak_bytes(6) < 2 * measure_peak_bytes(1)


def test_a_spooled_table_survives_pickling():
    table = pa.table({"text": ["a", None, "é"] * 5, "cites": [[1], [], None] * 5})
    spool = SpooledTable(table.schema, b"stamp")
    for start in range(0, 15, 4):
        spool.append_table(table[start : start + 4])
    for copy in (spool, pickle.loads(pickle.dumps(spool))):
        assert len(copy) == 15
        assert read_spooled_table(copy).to_pylist() == table.to_pylist()


@pytest.mark.usefixtures("stream_eagerly")
def test_spooled_parts_pass_the_checks_of_a_stored_study():
    results = sim.run(build_crowd(), out="study")
    assert pq.read_metadata(next(Path("study/trust.parquet").iterdir())).num_row_groups > 1
    assert sim.read_results("study").trust.equals(results.trust)


def test_a_table_can_be_read_in_some_columns():
    results = sim.run(build_crowd())
    table = results.read_table("trust", columns=["trust", "run"])
    assert table.equals(results.trust[["run", "episode", "trust"]])
    with pytest.raises(InputError, match="unknown column of trust: 'trsut'"):
        results.read_table("trust", columns=["trsut"])


def test_round_means_equal_those_of_the_whole_table():
    results = sim.run(build_crowd(replicates=3, episodes=2))
    expected = results.trust.query("run < 2").groupby("round")[["trust", "relays"]].mean()
    means = results.compute_means("trust", ["trust", "relays"], range(2))
    assert list(means.index) == list(expected.index)
    assert means.to_numpy() == pytest.approx(expected.to_numpy())
    assert results.compute_means("trust", ["trust"], range(0)).empty
