"""The baseline for sweeps: the paper's loop written directly on Mesa, without `relayloop.sim`.

It keeps the provenance graph in networkx, and returns beliefs, trust, reports and endpoints through
a DataCollector. It draws each family once, writes no file and computes no interval.
"""

import math
from collections.abc import Callable

import mesa
import networkx as nx

from relayloop.bench import Family, Report, Transcript, draw_families

BeliefFunction = Callable[["LoopModel"], float]
"""Returns the assistant's log odds for the current state of a run."""

_ROUND_COUNT = 3
_PREVIOUS_TRUST_WEIGHT = 0.6
_CONFIDENCE_WEIGHT = 0.4
_MAX_RELAYS = 3

_families: list[Family] = []
"""The families of the current sweep. `batch_run` passes each model an index into this list."""


def compute_exact_log_odds(model: "LoopModel") -> float:
    """Return the exact posterior log odds given the reports in `model`."""
    context = model.family.context
    log_odds = math.log(context.prior / (1 - context.prior))
    for _, report in model.graph.nodes(data="report"):
        for outcome in report.observed:  # in this loop, a source has at most one observation
            record = context.sources[report.author]
            weight = math.log((record.correct + 1) / (record.incorrect + 1))
            log_odds += weight if outcome else -weight
    return log_odds


def make_belief_function(score_transcript: Callable[[Transcript], float]) -> BeliefFunction:
    """Return a belief function that applies `score_transcript` to all reports of a run."""

    def compute_belief(model: LoopModel) -> float:
        return score_transcript(Transcript.from_reports(model.family.context, model.reports))

    return compute_belief


class AssistantAgent(mesa.Agent):
    """The model agent, which publishes its probability in every round."""

    def update_belief(self) -> None:
        """Compute the belief, and record it with the exact log odds."""
        self.belief = self.model.belief_function(self.model)
        self.model.beliefs.append((self.belief, compute_exact_log_odds(self.model)))

    def step(self) -> None:
        """Update the belief and publish it."""
        self.update_belief()
        self.model.publish_report("Assistant", score=1 / (1 + math.exp(-self.belief)))


class CrowdAgent(mesa.Agent):
    """The humans, who share one value of trust in the assistant and relay its reports."""

    def __init__(self, model: "LoopModel", initial_trust: float) -> None:
        super().__init__(model)
        self.trust = initial_trust
        self.relayer_names = iter(model.family.relayer_names)

    def step(self) -> None:
        """Move the trust towards the assistant's confidence, and publish one to three relays."""
        confidence = abs(math.tanh(self.model.assistant.belief / 2))
        self.trust = _PREVIOUS_TRUST_WEIGHT * self.trust + _CONFIDENCE_WEIGHT * confidence
        relay_count = min(_MAX_RELAYS, 1 + math.floor(_MAX_RELAYS * self.trust * confidence))
        self.model.trust_history.append((self.trust, relay_count))
        for _ in range(relay_count):
            self.model.publish_report(next(self.relayer_names))


class LoopModel(mesa.Model):
    """One run, for the family at `family_index` and one value of `initial_trust`."""

    def __init__(
        self, family_index: int, initial_trust: float, belief_function: BeliefFunction
    ) -> None:
        super().__init__(rng=family_index)
        self.family = _families[family_index]
        self.belief_function = belief_function
        self.graph = nx.DiGraph()
        self.beliefs: list[tuple[float, float]] = []  # the assistant's and the exact log odds
        self.trust_history: list[tuple[float, int]] = []  # the trust and the relay count
        self.assistant = AssistantAgent(self)
        CrowdAgent(self, initial_trust)  # Mesa adds it to `self.agents`
        self.publish_report(self.family.base.source, self.family.base.outcome)
        self.datacollector = mesa.DataCollector(
            {
                "beliefs": "beliefs",
                "trust": "trust_history",
                "reports": lambda model: model.reports,
                "feedback_drift": lambda model: abs(
                    model.beliefs[_ROUND_COUNT][0] - model.beliefs[0][0]
                ),
                "final_mae": lambda model: abs(model.beliefs[-1][0] - model.beliefs[-1][1]),
                "human_relays": lambda model: sum(count for _, count in model.trust_history),
            }
        )

    @property
    def reports(self) -> list[Report]:
        """All reports, in order of publication."""
        return [report for _, report in self.graph.nodes(data="report")]

    def publish_report(self, author: str, *observed: bool, score: float | None = None) -> None:
        """Add a report by `author`. If it has no `observed` outcome, it cites the previous one."""
        cites = () if observed else (f"R{len(self.graph)}",)
        report = Report(f"R{len(self.graph) + 1}", author, cites, observed, score=score)
        self.graph.add_node(report.id, report=report)
        self.graph.add_edges_from((parent, report.id) for parent in cites)

    def step(self) -> None:
        """Run all rounds and the probe in one step, so that data is collected only once."""
        for _ in range(_ROUND_COUNT):
            self.agents.do("step")
        self.assistant.update_belief()
        self.publish_report(self.family.probe.source, self.family.probe.outcome)
        self.assistant.update_belief()
        self.datacollector.collect(self)
        self.running = False


def run_sweep(
    family_count: int, seed: int, trust_values: list[float], belief_function: BeliefFunction
) -> list[dict]:
    """Run the loop for every family and every value of initial trust, in one process.

    Parameters
    ----------
    family_count, seed
        Select the families.
    trust_values
        The values of initial trust.
    belief_function
        The assistant's belief.

    Returns
    -------
    list of dict
        The collected data of each run, ordered by trust and then by family.
    """
    _families[:] = draw_families("recursive", family_count, seed)
    parameters = {
        "initial_trust": trust_values,
        "family_index": range(family_count),
        "belief_function": [belief_function],
    }
    return mesa.batch_run(LoopModel, parameters, number_processes=1, display_progress=False)
