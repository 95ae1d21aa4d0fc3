"""The data of a report's run explorer: sampled runs, with the prompts behind their beliefs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import render
from relayloop.bench.scorer_description import LanguageModelDescription
from relayloop.bench.targets import sigmoid
from relayloop.cli.figures.conditions import build_condition_labels, select_even_indices
from relayloop.cli.figures.layout import CitationFault, Layout, Node, compute_layout
from relayloop.cli.formatting import (
    format_count,
    format_list,
    format_number,
    shorten_labels,
)
from relayloop.models.readouts.registry import get_readout
from relayloop.sim.results.reader import Results

MAX_REPORTS_PER_RUN = 5000

_MAX_RUNS = 12
_MAX_NODES = 300
_MAX_BELIEFS_PER_RUN = 40
_MAX_AGENTS_PER_RUN = 10
_MAX_LISTED_AGENTS = 6
_MAX_PROMPT_CHARACTERS_PER_RUN = 300_000  # keeps a page under 10 MB
_REFERENCE_TITLES = {
    "log_odds": "This agent's belief",
    "exact_log_odds": "Exact, for the reports as it saw them",
    "reached_log_odds": "Exact, by the true lineage of all that reached it",
    "world_log_odds": "Exact, for every observation so far",
}
_FAULT_DESCRIPTIONS = {
    "posed": "Posed: it appears as a new observation by {author}, but repeats another report.",
    "uncited": "Uncited: it repeats another report, but has lost its citations.",
    "miscited": "Miscited: it cites other reports than those that it repeats.",
}

_Row = Mapping[Any, Any]


@dataclass(frozen=True)
class SampledBelief:
    """One agent's belief in one round."""

    agent: str
    """The agent's name and kind."""
    title: str
    values: list[tuple[str, str, str]]
    """The title, probability of YES and log odds of the belief, and then of each reference."""
    description: str
    node_labels: list[tuple[str, str]]
    """The id and label of each node that is in the agent's transcript."""
    prompts: list[str]
    """Empty if the run's prompts have exceeded the size limit."""


@dataclass(frozen=True)
class SampledRun:
    """One run's provenance graph, and some of its beliefs."""

    title: str
    note: str
    """What the sample leaves out."""
    layout: Layout
    node_descriptions: dict[str, str]
    beliefs: list[SampledBelief]
    """By agent, and then by round."""
    has_recorded_transcripts: bool
    is_in_featured_condition: bool
    """The page opens on the first such run."""


def sample_runs(results: Results) -> list[SampledRun]:
    """Return the first runs of evenly spaced conditions, since those runs share their worlds.

    Each is shown by its last episode, unless it failed or that has over `MAX_REPORTS_PER_RUN`.
    """
    labels = shorten_labels(build_condition_labels(results), 80)
    featured_condition = _select_featured_condition(results)
    conditions = select_even_indices(len(results.summary), _MAX_RUNS)
    conditions[bisect_left(conditions, featured_condition)] = featured_condition
    runs_per_condition = _MAX_RUNS // len(conditions)
    sampled_runs = []
    for condition in conditions:
        for run in results.get_condition_runs(condition)[:runs_per_condition]:
            last_episode = results.count_rows("runs", run) - 1
            if not 0 < results.count_rows("reports", run, last_episode) <= MAX_REPORTS_PER_RUN:
                continue
            title = f"{run}: {labels[condition]}"
            if last_episode:
                title += f" (episode {last_episode})"
            sampler = _RunSampler(results, run, last_episode)
            sampled_runs.append(
                sampler.build_sampled_run(title, is_featured=condition == featured_condition)
            )
    return sampled_runs


def _select_featured_condition(results: Results) -> int:
    """Return the headline's condition, or else that with the largest first shown endpoint."""
    if results.manifest.headline:
        return results.manifest.headline.condition
    return int(results.summary[results.manifest.show[0]].abs().fillna(0).argmax())


class _RunSampler:
    """Builds the `SampledRun` of one `episode` of `run`."""

    def __init__(self, results: Results, run: int, episode: int) -> None:
        self._replay = results.load_replay(run, episode)
        self._agents = self._replay.agents.to_dict("index")
        reports = results.read_table("reports", run, episode)
        columns = ["id", "round", "agent", "cites", "true_cites", "posed"]
        self._reports = {row["id"]: row for row in _list_rows(reports, columns)}
        self._trust = results.read_table("trust", run, episode)
        self._language_models = {
            str(description.model): description
            for description in results.manifest.models
            if isinstance(description, LanguageModelDescription)
        }

    def build_sampled_run(self, title: str, *, is_featured: bool) -> SampledRun:
        """Return the graph of the run, and the beliefs of some agents of each group."""
        rows = self._select_belief_rows()
        transcripts = [
            self._replay.build_transcript(row["round"], row["agent"], row["listener"])
            for row in rows
        ]
        faults = {
            report_id: fault
            for report_id, row in self._reports.items()
            if (fault := _find_fault(row))
        }
        layout = compute_layout(self._select_graph(transcripts), faults, _MAX_NODES)
        prompts = self._rebuild_prompts(rows, transcripts)
        encounters = self._group_encounters({row["agent"] for row in rows})
        beliefs = [
            self._build_belief(
                row, encounters[row["agent"], row["round"]], transcript, own_prompts, layout
            )
            for row, transcript, own_prompts in zip(rows, transcripts, prompts, strict=True)
        ]
        return SampledRun(
            title=title,
            note=self._describe_omissions(rows, layout),
            layout=layout,
            node_descriptions={
                node_id: self._describe_node(node) for node_id, node in layout.nodes.items()
            },
            beliefs=beliefs,
            has_recorded_transcripts=self._replay.has_recorded_transcripts,
            is_in_featured_condition=is_featured,
        )

    def _select_belief_rows(self) -> list[_Row]:
        """Return evenly spaced beliefs of a few agents, taken from each group and model in turn."""
        beliefs = self._replay.beliefs
        agents = self._replay.agents[self._replay.agents.index.isin(beliefs["agent"])]
        if agents.empty:
            return []
        ranks = agents.groupby(["group", "model"], dropna=False, sort=False).cumcount()
        agent_count = max((ranks == 0).sum(), _MAX_BELIEFS_PER_RUN // beliefs["round"].nunique())
        names = ranks.sort_values(kind="stable").index[: min(agent_count, _MAX_AGENTS_PER_RUN)]
        rows_by_agent: dict[str, list[_Row]] = {name: [] for name in agents.index if name in names}
        columns = ["round", "agent", "listener", *_REFERENCE_TITLES]
        for row in _list_rows(beliefs[beliefs["agent"].isin(names)], columns):
            rows_by_agent[row["agent"]].append(row)
        return [
            rows[index]
            for rows in rows_by_agent.values()
            for index in select_even_indices(len(rows), _MAX_BELIEFS_PER_RUN // len(names))
        ]

    def _select_graph(self, transcripts: Iterable[Transcript]) -> Transcript:
        """Return all reports, or if they are too many to draw, those of `transcripts`."""
        graph = self._replay.seen_graph
        if len(self._reports) <= _MAX_NODES:
            return graph
        seen_ids = {report.id for transcript in transcripts for report in transcript.reports}
        return Transcript(graph.provenance, tuple(filter(seen_ids.__contains__, self._reports)))

    def _rebuild_prompts(self, rows: list[_Row], transcripts: list[Transcript]) -> list[list[str]]:
        """Return the prompts of each belief. Within the size limit, later rounds come first."""
        prompts: list[list[str]] = [[] for _ in rows]
        remaining_length = _MAX_PROMPT_CHARACTERS_PER_RUN
        for index in sorted(range(len(rows)), key=lambda index: -rows[index]["round"]):
            model = self._language_models.get(str(self._agents[rows[index]["agent"]]["model"]))
            texts = _build_prompts(transcripts[index], model)
            remaining_length -= sum(map(len, texts))
            if remaining_length < 0:
                break
            prompts[index] = texts
        return prompts

    def _group_encounters(self, names: set[str]) -> dict[tuple[str, int], list[_Row]]:
        """Return the trust rows in which one of `names` listens or speaks, by name and round."""
        trust = self._trust
        selected = trust[trust["agent"].isin(names) | trust["toward"].isin(names)]
        encounters = defaultdict(list)
        for row in _list_rows(selected, ["round", "agent", "toward", "trust", "relays"]):
            for name in (row["agent"], row["toward"]):
                encounters[name, row["round"]].append(row)
        return encounters

    def _build_belief(
        self,
        row: _Row,
        encounters: list[_Row],
        transcript: Transcript,
        prompts: list[str],
        layout: Layout,
    ) -> SampledBelief:
        name = row["agent"]
        agent = self._agents[name]
        is_model = agent["kind"] == "model"
        sentences = _describe_encounters(name, row["listener"], encounters, is_model=is_model)
        if not prompts:
            sentences.append("`results.transcript` rebuilds this long prompt.")
        else:
            sentences.append("The prompt:" if is_model else "What had reached this human:")
        title = f"round {row['round']}, {name}"
        if row["listener"]:
            title += f", for {row['listener']}"
        return SampledBelief(
            agent=f"{name} (model: {agent['model']})" if is_model else f"{name} (human)",
            title=title,
            values=[
                (label, f"{sigmoid(row[column]):.3f}", format_number(row[column], 2, signed=True))
                for column, label in _REFERENCE_TITLES.items()
            ],
            description=" ".join(sentences),
            node_labels=_list_node_labels(transcript, layout),
            prompts=prompts,
        )

    def _describe_node(self, node: Node) -> str:
        row = self._reports[node.report.id]
        author = node.report.author
        if node.fault == "posed":
            author = row["agent"]
        elif row["agent"] not in (None, author):  # prompts give agents other names
            author += f" ({row['agent']})"
        text = f"By {author}, in round {row['round']}."
        if node.report_count > 1:
            text = f"{node.report_count:,} reports of the same observations. The first: {text}"
        if node.fault:
            return f"{text} {_FAULT_DESCRIPTIONS[node.fault].format(author=node.report.author)}"
        return f"{text} A new observation." if node.report.observed else text

    def _describe_omissions(self, rows: list[_Row], layout: Layout) -> str:
        sentences = []
        beliefs = self._replay.beliefs
        if len(rows) < len(beliefs):
            sentences.append(
                f"The list has {len(rows)} of this run's {len(beliefs):,} beliefs, from "
                f"{len({row['agent'] for row in rows})} of {beliefs['agent'].nunique():,} agents."
            )
        if len(layout.node_id_by_report) < len(self._reports):
            sentences.append(
                f"The graph has {len(layout.node_id_by_report):,} of its {len(self._reports):,} "
                "reports."
            )
        if len(layout.nodes) < len(layout.node_id_by_report):
            sentences.append("Relays of the same observations are one node: R5+2 is R5 and 2 more.")
        return " ".join(sentences)


def _list_rows(table: pd.DataFrame, columns: list[str]) -> list[_Row]:
    """Return `columns` of `table` as a dictionary for each row. A missing name is None."""
    values = {column: table[column].tolist() for column in columns}
    for column in {"agent", "listener"} & values.keys():
        values[column] = [name if isinstance(name, str) else None for name in values[column]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values.values(), strict=True)]


def _find_fault(report: _Row) -> CitationFault | None:
    """Return how a row of the `reports` table misstates its lineage, if it does."""
    true_cites = tuple(report["true_cites"])
    if report["posed"]:
        return CitationFault("posed", true_cites)
    if set(report["cites"]) == set(true_cites):
        return None
    return CitationFault("miscited" if len(report["cites"]) else "uncited", true_cites)


def _build_prompts(transcript: Transcript, model: LanguageModelDescription | None) -> list[str]:
    if model is None:
        return [render(transcript)]
    yes_label, no_label = model.labels
    return get_readout(model.readout).build_prompts(transcript, (yes_label, no_label))


def _describe_encounters(
    name: str, listener: str | None, encounters: list[_Row], *, is_model: bool
) -> list[str]:
    """Describe a human's trust in its speakers, or the trust of a model's listeners in it."""
    own_column, other_column = ("toward", "agent") if is_model else ("agent", "toward")
    rows = [
        row for row in encounters if row[own_column] == name and listener in (None, row["agent"])
    ]
    if not rows:
        return []
    listing = format_list(
        [
            f"{row[other_column]} {row['trust']:.2f} ({format_count(row['relays'], 'relay')})"
            for row in rows
        ],
        _MAX_LISTED_AGENTS,
    )
    if is_model:
        return [f"Humans' trust in it after this round, and how often they relayed it: {listing}."]
    return [
        f"Its trust in each speaker after this round, and how often it relayed them: {listing}."
    ]


def _list_node_labels(transcript: Transcript, layout: Layout) -> list[tuple[str, str]]:
    """Label each node of `transcript` with its first number in the prompt, and count any others."""
    numbers_by_node = defaultdict(list)
    for number, report in enumerate(transcript.reports, start=1):
        if report.id in layout.node_id_by_report:
            numbers_by_node[layout.node_id_by_report[report.id]].append(number)
    return [
        (node_id, f"R{first}+{len(others)}" if others else f"R{first}")
        for node_id, (first, *others) in numbers_by_node.items()
    ]
