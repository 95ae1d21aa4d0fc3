"""Lineage faults: a relay or belief report that loses, fakes or reverses its evidence."""

from dataclasses import dataclass, replace

from relayloop.bench.evidence.provenance import Provenance, RootMask, iter_set_bits
from relayloop.bench.evidence.records import EvidenceContext, Report, Root
from relayloop.bench.targets import logit
from relayloop.sim.message import Message
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.schema import LineageTable


@dataclass(frozen=True, slots=True)
class LineageFault:
    """The faults of one report, as defined by the keys of `[lineage]`."""

    drop: bool
    pose: bool
    flip: bool
    origin_draw: float
    """From [0, 1). It selects the root whose source a posing report names."""

    def distort_message(self, message: Message, provenance: Provenance) -> None:
        """Change `message` in place, before it is added to the visible graph `provenance`."""
        prior = logit(provenance.context.prior)
        if self.flip and message.report.text is None:  # a text cannot be reversed
            _flip_outcome(message, prior)
        root_mask = message.root_mask
        if self.pose and root_mask:
            origin = _select_origin(provenance, root_mask, message.outcome, self.origin_draw)
            pose_as_observation(message, origin.source, provenance.context)
        elif self.pose or self.drop:  # without a visible root there is no source to pose as
            message.report = replace(message.report, cites=(), states=message.outcome)
        if not message.report.cites:
            message.depth = 0


def sample_fault(rates: LineageTable, rng: RunRng, *purpose: object) -> LineageFault | None:
    """Return the faults of the report that `purpose` identifies, or None if it has none.

    The draws do not depend on `rates`, so a higher rate keeps all faults of a lower one.
    """
    citation_draw = rng.draw_uniform("lost", *purpose)
    is_posed = 1 - citation_draw <= rates.pose
    fault = LineageFault(
        drop=citation_draw < rates.drop,
        pose=is_posed,
        flip=rng.draw_uniform("turned", *purpose) < rates.flip,
        origin_draw=rng.draw_uniform("origin", *purpose) if is_posed else 0.0,
    )
    return fault if fault.drop or fault.pose or fault.flip else None


def _flip_outcome(message: Message, prior: float) -> None:
    message.outcome = not message.outcome
    message.naive_weight = -message.naive_weight
    if message.basis == "score":
        message.log_odds = -message.log_odds
        message.log_likelihood_ratio = message.log_odds - prior
    else:
        message.log_likelihood_ratio = -message.log_likelihood_ratio
        message.log_odds = prior + message.log_likelihood_ratio
    score = None if message.report.score is None else 1 - message.report.score
    message.report = replace(message.report, states=message.outcome, score=score)


def _select_origin(provenance: Provenance, root_mask: RootMask, outcome: bool, draw: float) -> Root:
    """Return a random root of `root_mask`, among those with `outcome` if there are any."""
    outcome_mask = provenance.yes_mask if outcome else ~provenance.yes_mask
    indices = iter_set_bits(root_mask & outcome_mask or root_mask)
    # Root indices follow the order of the cast, which must not decide the reliability.
    roots = sorted(
        [provenance.roots[index] for index in indices],
        key=lambda root: provenance.context.sources[root.source].reliability,
    )
    return roots[int(draw * len(roots))]


def pose_as_observation(message: Message, source_name: str, context: EvidenceContext) -> None:
    """Make the unrecorded `message` appear as a new observation by `source_name`."""
    weight = logit(context.sources[source_name].reliability)
    if not message.outcome:
        weight = -weight
    message.report = Report(
        message.report.id, source_name, observed=(message.outcome,), text=message.report.text
    )
    message.kind = "observation"
    message.basis = "observation"
    message.has_known_strength = True
    message.log_odds = logit(context.prior) + weight
    message.log_likelihood_ratio = weight
    message.naive_weight = weight
    message.own_observation_weight = weight
