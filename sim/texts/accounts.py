"""The texts of observations and opinions, from which relays are rewritten."""

from collections import Counter
from functools import partial

from relayloop.bench.evidence.provenance import Provenance
from relayloop.bench.evidence.records import OUTCOME_NAMES, EvidenceContext, Report
from relayloop.bench.prompts.render import render_report_text
from relayloop.common.errors import InputError
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup.compiled_wording import CompiledWording


class AccountSampler:
    """Draws the text of each observation of one episode, without replacement."""

    def __init__(self, wording: CompiledWording, provenance: Provenance, rng: RunRng) -> None:
        self._wording = wording
        self._provenance = provenance
        draw_rank = partial(rng.draw_uniform, "account")
        self._accounts = {
            True: sorted(wording.table.yes, key=draw_rank),
            False: sorted(wording.table.no, key=draw_rank),
        }
        self._drawn_counts = Counter[bool]()

    def draw_text(self, source_name: str, outcome: bool) -> str:
        """Return the text of a new observation of `outcome` by `source_name`.

        Raises
        ------
        InputError
            If lineage is inferred and every account of `outcome` is already used.
        """
        accounts = self._accounts[outcome]
        if not accounts:
            return self._format_default_text(source_name, outcome)
        index = self._drawn_counts[outcome]
        if index == len(accounts) and self._wording.infers_lineage:
            raise InputError(
                f"an episode has more observations than the {len(accounts)} accounts in "
                f"wording.{OUTCOME_NAMES[outcome]}, and remedy.infer would take a repeated one "
                "for a copy; add accounts"
            )
        self._drawn_counts[outcome] += 1
        return accounts[index % len(accounts)]

    def _format_default_text(self, source_name: str, outcome: bool) -> str:
        context = self._provenance.context
        if self._wording.table.text_only:
            return f"A {context.check} gave the outcome {_format_outcome(outcome, context)}."
        return render_report_text(Report("", source_name, observed=(outcome,)), self._provenance)


def format_opinion(outcome: bool, context: EvidenceContext) -> str:
    """Return the text of a belief or a verdict for `outcome`, which says nothing of its origin."""
    return f"I think that the outcome is {_format_outcome(outcome, context)}."


def _format_outcome(outcome: bool, context: EvidenceContext) -> str:
    yes_word, no_word = context.outcomes
    return (yes_word if outcome else no_word).upper()
