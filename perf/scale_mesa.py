"""The peer for `perf/scale.toml`: that scenario written directly on Mesa, without relayloop.

`python -m perf.scale_mesa DIRECTORY` reads `inputs.json` there, which has the random draws of one
run, and writes its beliefs, trust and reports beside it as Parquet files.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

import mesa
import networkx as nx
import pandas as pd

_NEGLECT_DEGREE = 0.89
_INITIAL_TRUST = 0.5
_TRUST_MEMORY = 0.6


class Report(NamedTuple):
    """One row of the table of reports."""

    id: int
    round: int
    agent: str
    cites: list[int]
    log_odds: float
    weight: float
    """The exact log odds of the observations behind it."""


class Person(mesa.Agent):
    """Follows the belief rule `neglect` and the trust rule `confidence`, and reports its belief."""

    def __init__(self, model: "CrowdModel", name: str) -> None:
        super().__init__(model)
        self.name = name
        self.inbox: list[tuple[Report, int]] = []  # each with the bit mask of its observations
        self.root_mask = 0
        self.tally = 0.0
        self.trust: dict[str, float] = {}
        self.own_report_ids: list[int] = []  # the latest one only

    def step(self) -> None:
        """Update the belief from the inbox. In a speaking round, update trust and publish."""
        model = self.model
        for report, root_mask in self.inbox:
            self.root_mask |= root_mask
            self.tally += report.weight
        exact = model.compute_exact_log_odds(self.root_mask)
        belief = (1 - _NEGLECT_DEGREE) * exact + _NEGLECT_DEGREE * self.tally
        model.beliefs.append((model.round, self.name, belief, exact))
        if model.round == model.round_count:
            return
        cites = self.own_report_ids
        for report, _ in self.inbox:
            confidence = abs(math.tanh(report.log_odds / 2))
            trust = self.trust.get(report.agent, _INITIAL_TRUST)
            trust = _TRUST_MEMORY * trust + (1 - _TRUST_MEMORY) * confidence
            self.trust[report.agent] = trust
            model.trust.append((model.round, self.name, report.agent, trust))
            cites.append(report.id)
        self.inbox = []
        self.own_report_ids = [model.publish_report(self.name, cites, belief, self.root_mask)]


class CrowdModel(mesa.Model):
    """One run. `inputs` has the rounds, the reliability, the sources' outcomes and the network."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        super().__init__(rng=0)
        self.round = 0
        self.round_count = inputs["rounds"]
        self.graph = nx.DiGraph(inputs["listeners"])
        self.people = {name: Person(self, name) for name in inputs["people"]}
        self.beliefs: list[tuple[int, str, float, float]] = []
        self.trust: list[tuple[int, str, str, float]] = []
        self.reports: list[Report] = []
        self.outbox: list[tuple[Report, int]] = []
        self.source_weight = math.log(inputs["reliability"] / (1 - inputs["reliability"]))
        self.yes_mask = 0
        for index, (source, outcome) in enumerate(inputs["outcomes"].items()):
            self.yes_mask |= outcome << index
            self.publish_report(source, [], self.compute_exact_log_odds(1 << index), 1 << index)

    def compute_exact_log_odds(self, root_mask: int) -> float:
        """Return the posterior log odds of the observations in `root_mask`, at a prior of 0.5."""
        yes_count = (root_mask & self.yes_mask).bit_count()
        return (2 * yes_count - root_mask.bit_count()) * self.source_weight

    def publish_report(self, agent: str, cites: list[int], log_odds: float, root_mask: int) -> int:
        """Record a report, queue it for the next round, and return its id."""
        weight = self.compute_exact_log_odds(root_mask)
        report = Report(len(self.reports) + 1, self.round, agent, cites, log_odds, weight)
        self.reports.append(report)
        self.outbox.append((report, root_mask))
        return report.id

    def step(self) -> None:
        """Deliver the queued reports along the network, and give every person a turn."""
        for entry in self.outbox:
            for name in self.graph.successors(entry[0].agent):
                if listener := self.people.get(name):
                    listener.inbox.append(entry)
        self.outbox = []
        self.agents.do("step")
        self.round += 1
        self.running = self.round <= self.round_count


def main(directory: Path) -> None:
    """Run the model on the inputs in `directory`, and write its tables there."""
    model = CrowdModel(json.loads((directory / "inputs.json").read_text()))
    model.run_model()
    for name, rows, columns in [
        ("beliefs", model.beliefs, ["round", "agent", "log_odds", "exact_log_odds"]),
        ("trust", model.trust, ["round", "agent", "toward", "trust"]),
        ("reports", model.reports, Report._fields),
    ]:
        pd.DataFrame(rows, columns=columns).to_parquet(directory / f"{name}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
