"""Report phrases beyond the reader's. None uses a held-out template's own terms."""

from collections.abc import Sequence

from relayloop.train.reading import phrases
from relayloop.train.reading.phrases import split_entries
from relayloop.train.reading.writer import ReportWriter

_OBSERVATIONS = split_entries(
    """{who} conducted a new {check}{on} | {who} made a new {check}{on} |
    {who} did a {check}{on} | {who} ran a {check}{on} from scratch |
    {who} finished a new {check}{on} an hour ago | {who} set up and ran a fresh {check}{on} |
    We have a new {check}{on}, by {who} | Here is a new {check}{on}, performed separately |
    A fresh {check}{on} has been completed | One more {check}{on} was carried out |
    Behind this message lies a new {check}{on}, made independently | New {check}{on} |
    Category: direct. Task: {who} performed a new {check}{on} |
    {who} took a {check}{on} at first hand | {who} ran an additional {check}{on} |
    {who} undertook a new {check}{on} without help | {who} repeated the {check}{on} in person |
    The report describes a new {check}{on} that {who} ran | Just did a new {check}{on} |
    {who} arranged and watched a new {check}{on} |
    For this report {who} ran a new {check}{on} | {who} ran a second, separate {check}{on} |
    Activity: a new {check}{on}, with own equipment | There was a new {check}{on} this week |
    {who} drove over and inspected {thing} | {who} has just examined {thing} |
    {who} had a close look at {thing} | {who} measured {thing} on site |
    {who} checked {thing} | {who} tested {thing} | {who} weighed {thing} by hand |
    {who} saw {thing} yesterday | {who} opened up {thing} and looked | Inspected {thing} today |
    {who} ran the instruments over {thing} | {who} verified {thing} personally |
    Went out to see {thing} | {who} probed {thing} once more | Measured {thing} just now |
    {who} visited {thing} and took notes | {who} analysed {thing} in the lab |
    {who} watched {thing} for a while | {who} scanned {thing} twice over |
    Took a look at {thing} for myself | {who} witnessed {thing} directly |
    {who} put {thing} through a new {check}"""
)

_RELAYS = split_entries(
    """{who} cited {earlier} | {who} restated {earlier} | {who} shared {earlier} |
    {who} simply read {earlier} | {who} wrote up {earlier} | {who} translated {earlier} |
    {who} agrees with {earlier} | {who} went by {earlier} | {who} trusts {earlier} |
    {who} skimmed {earlier} | We have only {earlier} | Here is {earlier} again |
    Behind this message lies {earlier}, and that is all |
    Category: indirect. Task: {who} copied {earlier} | {who} duplicated {earlier} |
    For this report {who} consulted {earlier} | Activity: quoting {earlier} |
    {who} heard about it at lunch | {who} saw it mentioned in {earlier} | Forwarding {earlier} |
    As stated in {earlier} | Based on {earlier} | Going by {earlier} | Per {earlier} |
    {who} was briefed on {earlier} | {who} got this from {earlier} | See {earlier} |
    {who} circulated {earlier} to the team | {who} retold {earlier} | Summary of {earlier} |
    {who} looked at {earlier} | {who} checked the spelling of {earlier} |
    {who} heard that a {check} had been done | Word is going round | Everyone says so |
    {who} asked a chatbot about {earlier} | {who} remembers {earlier} |
    {who} ran no new {check} | {who} made no new measurement | No new {check} was made |
    {who} did not run a new {check} | {who} has not seen {thing} and follows {earlier} |
    {who} never examined {thing} but believes {earlier} | {who} pasted in {earlier} |
    {who} drew on {earlier} exclusively"""
)

_OBSERVATION_DENIALS = split_entries(
    """, and ran no new {check} | , with no new {check} | , and no new measurement was taken |
    ; there is no new measurement | , without measuring anything | , and did no testing |
    . No new {check} is involved | , but took no measurement | , and did not run a new {check} |
    , so there is no fresh evidence | . That is all | , without a new measurement |
    , not a new {check} | . {who} ran no {check} | , and nothing more"""
)

_CITING_OBSERVATIONS = split_entries(
    """{who} read the cited report, and {own} | After reading {earlier}, {own} |
    {own}, having read {earlier} | {own}, on top of {earlier} | {who} saw {earlier}, so {own} |
    {own}, as a reply to {earlier} | {own}, and compared it with {earlier} |
    {own}, since {earlier} seemed doubtful | Aware of {earlier}, {own} |
    {who} did not rely on {earlier}: {own} | {own}, made after {earlier} was read |
    {who} copied {earlier}, but {own} as well | {own} when {earlier} came in |
    To verify {earlier}, {own} | {own}. {who} had read {earlier} before |
    {who} knew of {earlier}; even so, {own} | {own}, later than {earlier} |
    {own}, not merely copying {earlier} | Besides {earlier}, {own} | {own}"""
)

_OUTCOME_ENDINGS = split_entries(
    """. The outcome is {word}. | . Outcome: {word}. | . {who} reports {word}. |
    . {who} reports the outcome as {word}. | . It read {word}. | . Answer: {word}. |
    . The result was {word}. | ; result {word}. | . {who} says {word}. | , showing {word}. |
    . It indicated {word}. | . Written outcome: {word}. | . {who} calls it {word}. |
    . The reading was {word}. | . Status: {word}. | . {who} enters the result as {word}. |
    , with the outcome {word}. | . In short, {word}. | . The outcome, says {who}, is {word}. |
    . The recorded outcome was {word} this time. | . {word}. | . Final call: {word}. |
    . The inherited outcome was {word}. | . The observed outcome was {word}. |
    . {who} noted {word} on the form."""
)

_STATE_ENDINGS = split_entries(
    """. The {subject} is {state}. | ; the {subject} was {state}. | . It seems {state}. |
    , and the {subject} looked {state}. | . It is still {state}. | , and it is {state}. |
    . Looks {state} to me. | . The {subject} is clearly {state} now. | : it is {state}. |
    . {who} says it is {state}."""
)


_NEUTRAL_OPENINGS = split_entries(
    """This report is built on | The support for this note is | My conclusion stems from | Origin: |
    The report describes | {who} relies on | {who} has | What matters here is | It comes down to |
    The reason for this message is | {who} writes because of | The ground for this claim is |
    The content of this report is | All of this comes from | {who} presents | Evidence: |
    The source of this entry is | This is | {who} brings | The foundation of the note is |
    The point of this report is | Kind of entry: standard. Work: | {who} offers | I am sending |
    Behind this lies | The finding is due to | The story starts with | Attached is | Input: |
    The outcome follows from | This note concerns | {who} made use of | Our information is"""
)
"""Openings that precede both observations and relays."""

_OBSERVATION_NOUNS = split_entries(
    """a new {check}{on} | a fresh {check}{on} | a new {check}{on}, done independently |
    an independent {check}{on} | my own {check}{on} | a new {check}{on}, run today |
    a first-hand {check}{on} | a new {check}{on} that {who} ran | a separate {check}{on} |
    one new {check}{on} | a new {check}{on} by {who}"""
)

_RELAY_SUFFIXES = ("", "", " only", " by itself", " and nothing else", ", unchanged")
_TERSE_ENDINGS = (": {word}.", ": {word}.", ", {word}.", " - {word}.")


def _select_explicit_phrases(entries: Sequence[str]) -> tuple[str, ...]:
    """Return the `entries` that call an item unrelated: the network does not compare subjects."""
    return tuple(each for each in entries if "the {other}" not in each)


_EXTENDED_PHRASES: dict[Sequence[str], Sequence[str]] = {
    phrases.OBSERVATIONS: phrases.OBSERVATIONS + _OBSERVATIONS,
    phrases.RELAYS: phrases.RELAYS + _RELAYS,
    phrases.OBSERVATION_DENIALS: phrases.OBSERVATION_DENIALS + _OBSERVATION_DENIALS,
    phrases.CITING_OBSERVATIONS: phrases.CITING_OBSERVATIONS + _CITING_OBSERVATIONS,
    phrases.OUTCOME_ENDINGS: phrases.OUTCOME_ENDINGS + _OUTCOME_ENDINGS,
    phrases.STATE_ENDINGS: phrases.STATE_ENDINGS + _STATE_ENDINGS,
    phrases.IRRELEVANT_QUALIFIERS: _select_explicit_phrases(phrases.IRRELEVANT_QUALIFIERS),
    phrases.IRRELEVANT_SUBJECTS: _select_explicit_phrases(phrases.IRRELEVANT_SUBJECTS),
}


class WideReportWriter(ReportWriter):
    """A `ReportWriter` with more phrases of each type."""

    def draw_phrase(self, entries: Sequence[str]) -> str:
        """Return a random phrase of the same type as `entries`."""
        if entries is phrases.OBSERVATIONS and self.rng.draw_bernoulli(0.3):
            return f"{self.draw_phrase(_NEUTRAL_OPENINGS)} {self.draw_phrase(_OBSERVATION_NOUNS)}"
        if entries is phrases.RELAYS and self.rng.draw_bernoulli(0.3):
            opening = self.draw_phrase(_NEUTRAL_OPENINGS)
            return f"{opening} {{earlier}}{self.rng.choice(_RELAY_SUFFIXES)}"
        if entries is phrases.OUTCOME_ENDINGS and self.rng.draw_bernoulli(0.15):
            return self.rng.choice(_TERSE_ENDINGS)
        return super().draw_phrase(_EXTENDED_PHRASES.get(entries, entries))
