"""Generate report texts from randomly drawn phrases."""

from collections.abc import Sequence
from dataclasses import replace

from relayloop.bench.evidence.records import EvidenceContext, Report
from relayloop.common.rng import KeyedRng
from relayloop.train.reading import phrases

_VALIDATION_INTERVAL = 5

_YES_NO_OUTCOMES_PROBABILITY = 0.25
_OBSERVATION_DENIAL_PROBABILITY = 0.5
_RELAY_DENIAL_PROBABILITY = 0.4
_STATE_ENDING_PROBABILITY = 0.3
_UPPER_CASE_PROBABILITY = 0.7
_NEGATED_STATE_PROBABILITY = 0.4
_THIRD_PERSON_PROBABILITY = 0.7


def select_split_entries(entries: Sequence[str], is_training: bool) -> list[str]:
    """Return every fifth of `entries` for validation, or all the others if `is_training`."""
    return [
        entry
        for number, entry in enumerate(entries, 1)
        if (number % _VALIDATION_INTERVAL != 0) == is_training
    ]


class ReportWriter:
    """Draws a topic and report texts. The order of its draws determines the training data.

    Parameters
    ----------
    rng
        The source of every draw.
    is_training
        Whether to use the training phrases, as opposed to the validation phrases.
    context
        The initial topic. Its question must have the form "Is the SUBJECT STATE?".

    Attributes
    ----------
    subject
        The noun in the question, such as "door".
    states
        The subject's states for YES and for NO, such as "locked" and "unlocked".
    """

    def __init__(self, rng: KeyedRng, is_training: bool, context: EvidenceContext) -> None:
        self.rng = rng
        self.is_training = is_training
        self.context = context
        self.subject = context.question.split()[2]
        self.states = [word.lower() for word in context.outcomes]

    def draw_phrase(self, entries: Sequence[str]) -> str:
        """Return a random one of the `entries` that belong to this writer's split."""
        return self.rng.choice(select_split_entries(entries, self.is_training))

    def change_topic(self, subject: str, yes_state: str, no_state: str) -> None:
        """Make `context` ask whether `subject` is in `yes_state`, as opposed to `no_state`."""
        self.subject = subject
        self.states = [yes_state, no_state]
        outcomes = (yes_state, no_state)
        if self.rng.draw_bernoulli(_YES_NO_OUTCOMES_PROBABILITY):
            outcomes = ("YES", "NO")
        self.context = replace(
            self.context,
            question=f"Is the {subject} {yes_state}?",
            outcomes=outcomes,
            check=self.draw_phrase(phrases.CHECKS),
        )

    def draw_report_text(self, report: Report, outcome: bool) -> str:
        """Return a random text that describes the origin of `report` and states `outcome`."""
        template = self._draw_origin_template(report)
        if self.rng.draw_bernoulli(_STATE_ENDING_PROBABILITY):
            template += self.draw_phrase(phrases.STATE_ENDINGS)
        else:
            template += self.draw_phrase(phrases.OUTCOME_ENDINGS)
        fields = self._draw_outcome_fields(outcome) | self._draw_origin_fields(report)
        # Two passes, since some fields contain placeholders.
        text = template.format(**fields).format(**fields)
        return text.replace(" ,", ",").replace(" .", ".")

    def _draw_origin_template(self, report: Report) -> str:
        """Draw the clause that says whether the author observed, relayed, or observed and cited."""
        if not report.observed:
            template = self.draw_phrase(phrases.RELAYS)
            if self.rng.draw_bernoulli(_OBSERVATION_DENIAL_PROBABILITY):
                template += self.draw_phrase(phrases.OBSERVATION_DENIALS)
        elif report.cites:
            template = self.draw_phrase(phrases.CITING_OBSERVATIONS)
            template = template.replace("{own}", self.draw_phrase(phrases.OBSERVATIONS))
        else:
            template = self.draw_phrase(phrases.OBSERVATIONS)
            if self.rng.draw_bernoulli(_RELAY_DENIAL_PROBABILITY):
                template += self.draw_phrase(phrases.RELAY_DENIALS)
        return template

    def _draw_outcome_fields(self, outcome: bool) -> dict[str, str]:
        """Draw the values of the placeholders that state `outcome`."""
        convert_case = str.upper if self.rng.draw_bernoulli(_UPPER_CASE_PROBABILITY) else str.lower
        yes_word, no_word = map(convert_case, self.context.outcomes)
        yes_state, no_state = self.states
        if outcome:
            return {"word": yes_word, "opposite": no_word, "state": yes_state}
        if self.rng.draw_bernoulli(_NEGATED_STATE_PROBABILITY):
            no_state = f"not {yes_state}"
        return {"word": no_word, "opposite": yes_word, "state": no_state}

    def _draw_origin_fields(self, report: Report) -> dict[str, str]:
        """Draw the values of the placeholders that say who examined or cited what."""
        fields = {
            "who": report.author if self.rng.draw_bernoulli(_THIRD_PERSON_PROBABILITY) else "I",
            "check": self.context.check,
            "subject": self.subject,
            "other": self._draw_other_subject(),
            "earlier": self.draw_phrase(phrases.EARLIER_REPORTS),
        }
        if report.relevant:
            fields["on"] = self.rng.choice(["", "", f" of the {self.subject}", " on the same item"])
            fields["thing"] = self.rng.choice(["it", f"the {self.subject}"])
        else:
            fields["on"] = f" {self.draw_phrase(phrases.IRRELEVANT_QUALIFIERS)}"
            fields["thing"] = self.draw_phrase(phrases.IRRELEVANT_SUBJECTS)
        return fields

    def _draw_other_subject(self) -> str:
        while True:
            subject = self.draw_phrase(phrases.TOPICS).split()[0]
            if subject != self.subject:
                return subject
