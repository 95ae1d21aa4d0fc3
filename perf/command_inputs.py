"""Generate the inputs that `perf.commands` times. Each function writes to the working directory."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from perf.fitting import draw_judgments
from perf.lineage_speed import write_posts
from relayloop import bench, sim

_PRIOR = 0.5
_MAX_OBSERVATION_COUNT = 1000
_NETWORK_SCENARIO = """\
rounds = 1
world.reliability = 0.7
cast.people = {{kind = "human", count = {agent_count}, observes = [0], speaks = "belief"}}
network = {{kind = "file", file = "{file_name}"}}
"""


def write_report_files(report_count: int) -> None:
    """Write `chain.json`, `chain.csv`, `mesh.json` and `mesh.csv`.

    In a chain each report cites the previous one, and in a mesh two random earlier ones.
    """
    rng = random.Random(0)
    for topology in ("chain", "mesh"):
        case = _generate_case(topology, report_count, rng)
        Path(f"{topology}.json").write_text(json.dumps(case))
        rows = (report | case["sources"].get(report["author"], {}) for report in case["reports"])
        table = pd.DataFrame(rows)
        table = table.assign(cites=table["cites"].str.join(" "), prior=_PRIOR)
        table.convert_dtypes().to_csv(f"{topology}.csv", index=False)


def _generate_case(topology: str, report_count: int, rng: random.Random) -> dict[str, Any]:
    reports = [{"id": f"R{index}", "author": f"Person {index}"} for index in range(report_count)]
    for index in range(1, report_count):
        if topology == "chain":
            parents = [index - 1]
        else:
            parents = [rng.randrange(index), rng.randrange(index)]
        reports[index]["cites"] = [f"R{parent}" for parent in parents]
    sources = {}
    for report in reports[:: max(5, report_count // _MAX_OBSERVATION_COUNT)]:
        report["observed"] = "yes" if rng.randrange(2) else "no"
        sources[report["author"]] = {"correct": rng.randrange(5, 14), "incorrect": rng.randrange(4)}
    return {"question": "Is it so?", "prior": _PRIOR, "sources": sources, "reports": reports}


def write_post_table(post_count: int) -> None:
    """Write `posts.csv`."""
    write_posts(Path("posts.csv"), post_count, has_rare_words=True)


def write_judgment_table(person_count: int) -> None:
    """Write `judgments.csv`, with 24 judgments of each person."""
    draw_judgments(person_count, 24, seed=0).to_csv("judgments.csv", index=False)


def write_network_scenarios(agent_count: int) -> None:
    """Write a small world of degree 10 in three formats, and a scenario `FORMAT.toml` for each."""
    graph = nx.watts_strogatz_graph(agent_count, 10, 0.1, seed=0)
    graph = nx.relabel_nodes(graph, lambda index: f"people-{index + 1}")
    nx.to_pandas_edgelist(graph).to_csv("network.csv", index=False)
    nx.write_graphml(graph, "network.graphml")
    nx.write_gml(graph, "network.gml")
    for suffix in ("csv", "graphml", "gml"):
        text = _NETWORK_SCENARIO.format(agent_count=agent_count, file_name=f"network.{suffix}")
        Path(f"{suffix}.toml").write_text(text)


def write_sweep_results(run_count: int) -> None:
    """Write `sweep`, the results of the paper's loop at 10 values of initial trust."""
    scenario = {
        "model": "naive",
        "world": {"families": "train", "count": run_count // 10},
        "sweep": {"trust.initial": [index / 10 for index in range(10)]},
    }
    sim.run(scenario, out="sweep")


class NoisyScorer:
    """A scorer that adds standard normal noise, seeded by `noise_seed`, to the exact log odds."""

    def __init__(self, noise_seed: int) -> None:
        self.rng = np.random.default_rng(noise_seed)

    def score(self, transcripts: Sequence[bench.Transcript]) -> list[float]:
        """Return the noisy log odds of each of `transcripts`."""
        return [bench.exact_log_odds(transcript) + self.rng.normal() for transcript in transcripts]


def write_evaluations(seed_count: int) -> None:
    """Write the evaluations `0`, `1` and so on, of two methods. Those of one seed are quick."""
    for noise_seed in range(2 * seed_count):
        model = "perf.command_inputs:NoisyScorer"
        sim.evaluate(model, out=str(noise_seed), quick=seed_count == 1, noise_seed=noise_seed)
