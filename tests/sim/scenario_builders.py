"""Scenarios, and functions that run them, which several test files share."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from relayloop import sim
from relayloop.execution.spooled_table import SpooledTable
from relayloop.sim.studies.job import StudyJob

MIXED_SCENARIO = {
    "rounds": 3,
    "model": "naive",
    "world": {"question": "Is it so?", "prior": 0.4, "reliability": 0.8},
    "cast": {
        "sources": {"kind": "source", "count": 2, "observes": [0], "rate": 0.3},
        "relayers": {"kind": "human", "count": 2, "relay": {"rule": "random", "most": 2}},
        "reporter": {
            "kind": "human",
            "speaks": "belief",
            "observes": [1],
            "belief": {"rule": "neglect"},
        },
        "voter": {"kind": "human", "speaks": "verdict"},
        "assistants": {"kind": "model", "count": 2, "mix": {"exact": 0.5}},
    },
    "network": {"kind": "random", "probability": 0.5},
}
"""Every kind of agent and every speech mode, on a random network."""

_OBSERVATION_WEIGHT = math.log(4)  # at reliability 0.8


def build_chain_scenario(*groups, **keys):
    """Return a directed chain from the group `source` through `groups`, named g0, g1 and so on."""
    cast = {"source": {"kind": "source"}}
    cast |= {f"g{index}": group for index, group in enumerate(groups)}
    return {
        "rounds": 1,
        "world": {"reliability": 0.8, "probe": False},
        "cast": cast,
        "network": {"kind": "chain", "directed": True},
        **keys,
    }


def build_relayer_group(relay_count=1, **keys):
    return {"kind": "human", "relay": {"rule": "fixed", "count": relay_count}, **keys}


def compute_final_beliefs(results):
    """Return a chain scenario's final log odds by agent, in units of its one observation."""
    beliefs = results.beliefs
    rows = beliefs[beliefs["round"] == beliefs["round"].max()].set_index("agent")
    rows = rows.drop(columns="relay_free_log_odds")
    signed_rows = rows.filter(like="log_odds").mul(np.sign(rows["world_log_odds"]), axis=0)
    return signed_rows / _OBSERVATION_WEIGHT


def run_model(scenario, overrides=None, replicate=0, **options):
    """Return the finished model of one run."""
    model = sim.FeedbackModel(
        scenario, 0, replicate, collect_data=False, **options, **overrides or {}
    )
    model.run_model()
    return model


def run_single_task(scenario):
    """Return the Arrow tables of the one task of `scenario`."""
    job = StudyJob(sim.load_study(scenario))
    [task] = job.plan_tasks()
    scorers = sim.FeedbackModel(job.study.conditions[0].compiled).scorers
    tables = job.run_task(allow_spooling(task), scorers, lambda completed: None)
    return {name: read_spooled_table(table) for name, table in tables.items()}


def allow_spooling(task):
    return replace(task, stamps=dict.fromkeys(task.detail_tables, b"stamp"))


def read_spooled_table(table):
    if not isinstance(table, SpooledTable):
        return table
    table.save_file(Path("spooled.parquet"))
    return pq.read_table("spooled.parquet")


def run_conditions(scenario, overrides=None):
    """Return the finished model of each replicate, in one list for each condition."""
    return [
        [
            run_model(condition.compiled, replicate=replicate)
            for replicate in range(condition.scenario.replicates)
        ]
        for condition in sim.load_study(scenario, overrides).conditions
    ]


def list_log_odds(model, agent, episode=-1):
    """Return the belief of `agent` in each round of `episode`."""
    return [row.log_odds for row in model.finished_episodes[episode].beliefs if row.agent == agent]


def compute_mean_endpoint(models, name, episodes=slice(None)):
    return np.mean(
        [record.endpoints[name] for model in models for record in model.finished_episodes[episodes]]
    )
