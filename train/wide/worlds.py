"""A random world, and the transcripts and families that can be drawn in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from relayloop.bench.evidence.provenance import Provenance
from relayloop.bench.evidence.records import Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.family import MODEL_AUTHOR
from relayloop.bench.prompts.render import render, render_report_text
from relayloop.bench.targets import compute_posterior_log_odds, sigmoid
from relayloop.common.rng import KeyedRng
from relayloop.train.wide.contexts import draw_numbers, draw_topic
from relayloop.train.wide.vocabulary import Vocabulary

LEGEND_PREFIX = "Outcomes: "
_MAX_PARENT_COUNT = 10


@dataclass(frozen=True)
class Example:
    """A transcript and its prompt."""

    transcript: Transcript
    has_legend: bool = True
    """If False, the prompt omits the line that defines the outcome words."""

    @cached_property
    def prompt(self) -> str:
        """The text that the model reads."""
        lines = render(self.transcript).split("\n")
        if not self.has_legend:
            lines = [line for line in lines if not line.startswith(LEGEND_PREFIX)]
        return "\n".join(lines)


class WideWorld:
    """A question, a prior and sources. Each method draws reports about them.

    Parameters
    ----------
    rng
        The source of every draw.
    vocabulary
        Supplies the words and names.
    source_count
        The number of sources. Sources that share a line of the prompt may be more.
    observation_count
        The number of reports that `draw_observations` returns.
    rewording_rates
        The world draws from these the probability that a report is in free wording.
    is_hard
        Whether similar words, numbered names and unrelated reports are more common.
    """

    def __init__(
        self,
        rng: KeyedRng,
        vocabulary: Vocabulary,
        source_count: int,
        observation_count: int,
        rewording_rates: Sequence[float] = (0,),
        is_hard: bool = False,
    ) -> None:
        self._rng = rng
        self._vocabulary = vocabulary
        self._observation_count = observation_count
        self._writer, self._has_legend = draw_topic(rng, vocabulary, is_hard)
        source_counts = (source_count, max(source_count, observation_count))
        self._context = draw_numbers(rng, vocabulary, self._writer.context, source_counts, is_hard)
        self._rewording_rate = rng.choice(rewording_rates)
        self._repeat_probability = rng.choice((0, 0, 0.3, 0.9))
        self._yes_probability = rng.choice((0.5, 0.15, 0.85, rng.uniform()))
        self._irrelevant_probability = rng.choice((0, 0, 0.1, 0.5)) if is_hard else 0.1
        self._used_sources: list[str] = []

    def build_example(self, reports: Sequence[Report]) -> Example:
        """Return the transcript of `reports` in this world."""
        return Example(Transcript.from_reports(self._context, reports), self._has_legend)

    def draw_observations(self) -> list[Report]:
        """Return reports that cite nothing. A few are about an unrelated item."""
        return [
            self._draw_observation(
                f"O{index}", relevant=not self._rng.draw_bernoulli(self._irrelevant_probability)
            )
            for index in range(self._observation_count)
        ]

    def draw_family(self, relay_count: int) -> dict[str, Example]:
        """Return the 13 training views of table 2, with any number of reports in the base view."""
        rng = self._rng
        history = [self._draw_observation(f"O{index}") for index in range(self._observation_count)]
        first, second, probe = (self._draw_observation(report_id) for report_id in "ABH")
        base = rng.choice(history)
        [outcome] = base.observed
        author = rng.choice([first, second, probe]).author
        relayed = self.insert_relays(history, relay_count)
        if rng.draw_bernoulli(0.8):
            probe_after_relays = self._reword(replace(probe, cites=(relayed[-1].id,), text=None))
        else:
            probe_after_relays = probe
        views = {
            "h00": history,
            "h10": relayed,
            "h01": [*history, probe],
            "h11": [*relayed, probe_after_relays],
            "c10": [*history, first],
            "c01": [*history, second],
            "c11": [*history, first, second],
            "c11-rev": [*history, second, first],
        }
        last_reports = {
            "matched-copy": self._reword(Report("N", author, (base.id,)), outcome),
            "matched-new": self._reword(Report("N", author, observed=(outcome,))),
            "same-source": self._draw_observation("N", base.author),
            "irrelevant": self._draw_observation("N", relevant=False),
            "counter": self._reword(Report("N", author, observed=(not outcome,))),
        }
        views |= {name: [*history, report] for name, report in last_reports.items()}
        return {name: self.build_example(reports) for name, reports in views.items()}

    def insert_relays(self, observations: Sequence[Report], relay_count: int) -> list[Report]:
        """Return `observations` with `relay_count` relays, quoted scores and hearsay among them."""
        rng = self._rng
        graph = Provenance(self._context, observations[:1])
        slots: list[Report | None] = [*observations[1:], *[None] * relay_count]
        if rng.draw_bernoulli(0.7):
            slots = rng.shuffle_items(slots)
        authors = self._vocabulary.draw_names(rng, 8, numbered_probability=0.15)
        authors += list(self._context.sources)[: rng.draw_integer(4)]
        chain_rate = rng.choice((0, 0.5, 1))
        merge_rate = rng.choice((0, 0.1, 0.6))
        score_rate = rng.choice((0, 0.3, 0.3, 1))
        hearsay_rate = rng.choice((0, 0, 0.1, 0.4))
        for index, observation in enumerate(slots):
            cites = self._draw_parents(list(graph.reports), chain_rate, merge_rate)
            if observation is None:
                relay = Report(f"L{index}", rng.choice(authors), cites)
                graph.add_report(self._complete_relay(relay, graph, hearsay_rate, score_rate))
            elif rng.draw_bernoulli(0.3):
                graph.add_report(self._reword(replace(observation, cites=cites, text=None)))
            else:
                graph.add_report(observation)
        return list(graph.reports.values())

    def _draw_observation(
        self, report_id: str, author: str | None = None, relevant: bool = True
    ) -> Report:
        rng = self._rng
        if author is None:
            names = list(self._context.sources)
            unused_names = [name for name in names if name not in self._used_sources]
            if self._used_sources and rng.draw_bernoulli(self._repeat_probability):
                author = rng.choice(self._used_sources)
            else:
                author = rng.choice(unused_names or names)
        self._used_sources.append(author)
        outcome = rng.draw_bernoulli(self._yes_probability)
        return self._reword(Report(report_id, author, observed=(outcome,), relevant=relevant))

    def _draw_parents(
        self, report_ids: list[str], chain_rate: float, merge_rate: float
    ) -> tuple[str, ...]:
        rng = self._rng
        if rng.draw_bernoulli(merge_rate):
            parent_count = 2 + int(rng.uniform() ** 2 * (_MAX_PARENT_COUNT - 1))
            parents = rng.shuffle_items(report_ids)[:parent_count]
            return tuple(report_id for report_id in report_ids if report_id in parents)
        return (report_ids[-1] if rng.draw_bernoulli(chain_rate) else rng.choice(report_ids),)

    def _complete_relay(
        self, relay: Report, graph: Provenance, hearsay_rate: float, score_rate: float
    ) -> Report:
        """Give `relay` a random stated outcome, score and text, as simulated agents do."""
        rng = self._rng
        root_mask = graph.get_root_mask(relay.cites)
        if rng.draw_bernoulli(hearsay_rate):
            relay = replace(relay, cites=(), states=rng.draw_bernoulli(0.5))
        elif rng.draw_bernoulli(0.05 if root_mask else 0.8):
            relay = replace(relay, states=rng.draw_bernoulli(0.5))
        if rng.draw_bernoulli(score_rate):
            log_odds = compute_posterior_log_odds(graph, root_mask) * rng.choice((1, 1, 3))
            log_odds += rng.choice((0, 2, 10)) * (rng.uniform() - 0.5)
            numbered_model = f"{MODEL_AUTHOR} {1 + rng.draw_integer(12)}"
            author = rng.choice((MODEL_AUTHOR, MODEL_AUTHOR, numbered_model, relay.author))
            relay = replace(relay, author=author, score=sigmoid(log_odds))
        if relay.states is not None:
            return self._reword(relay, relay.states)
        return self._reword(relay, (*graph.get_outcomes(root_mask), True)[0])

    def _reword(self, report: Report, outcome: bool = True) -> Report:
        """Return `report`, in free wording at the world's rate. `outcome` is that of a relay."""
        rng = self._rng
        if not rng.draw_bernoulli(self._rewording_rate):
            return report
        if report.observed and rng.draw_bernoulli(0.1):
            text = render_report_text(report, Provenance(self._context))
        else:
            text = self._writer.draw_report_text(report, (*report.observed, outcome)[0])
        if rng.draw_bernoulli(0.8):
            text = self._vocabulary.insert_filler(rng, text)
        return replace(report, text=text)
