"""Phrase templates for report texts. None comes from the held-out templates or domains.

Every fifth entry of each list is reserved for validation families, so the order of entries matters.
`ReportWriter` fills these placeholders:

{who}       the author's name, or "I"
{check}     the context's noun for an observation, such as one of `CHECKS`
{subject}   the noun in the question
{other}     the subject of another topic
{thing}     the item that was observed
{on}        an optional prepositional phrase that names that item
{earlier}   one of `EARLIER_REPORTS`
{own}       one of `OBSERVATIONS`
{word}      the word for the report's outcome
{opposite}  the word for the other outcome
{state}     the subject's state under the report's outcome
"""


def split_entries(text: str) -> tuple[str, ...]:
    """Split `text` at each `|`, and normalise the whitespace of each entry."""
    return tuple(" ".join(entry.split()) for entry in text.split("|"))


TOPICS = split_entries(
    """door locked unlocked | bridge safe unsafe | pump running stopped | tank full empty |
    cable connected disconnected | signature valid invalid | road wet dry | engine hot cold |
    shipment complete incomplete | alarm armed disarmed | painting genuine forged |
    patient stable unstable | battery charged flat | account verified unverified |
    river flooded calm | witness honest dishonest | file encrypted unencrypted |
    pipe blocked clear | crop ripe unripe | rhythm regular irregular | tumour malignant benign |
    permit legal illegal | drive mounted unmounted | tyre inflated deflated |
    mushroom toxic nontoxic | room occupied vacant | joint sealed leaking |
    reading abnormal normal | ticket unpaid paid | link broken working |
    wheel aligned misaligned | milk pasteurised unpasteurised | gate shut ajar |
    swab positive negative | ledger inaccurate accurate | lamp on off | bolt tight loose |
    wire insulated uninsulated | herd infected healthy | flight delayed punctual |
    film exposed unexposed | well polluted pure | reactor critical subcritical |
    dog vaccinated unvaccinated | answer true false | test passed failed |
    vessel pressurized depressurized | rock volcanic sedimentary | coin biased unbiased |
    fabric flammable nonflammable | orbit unstable stable | cell alive dead |
    plot fertile barren | gas odorous odourless | lens polarized unpolarized |
    phone registered unregistered | wall damp dry | blade sterile unsterile |
    claim approved rejected | signal present absent"""
)
"""Triples of a subject, its state for YES and its state for NO."""

CHECKS = split_entries(
    """check | measurement | inspection | visual check | lab analysis | probe reading |
    spot check | examination | pressure trial | audit | survey | sensor sweep | experiment |
    bench trial | screening"""
)
"""Nouns for the act of observing."""

OBSERVATIONS = split_entries(
    """{who} ran a new {check}{on} | {who} carried out a fresh {check}{on} |
    {who} did a separate {check}{on} in person | {who} went to the site and made a {check}{on} |
    {who} completed an extra {check}{on} today | {who} performed an independent {check}{on} |
    This comes from a new {check}{on} | Source: own {check}{on} |
    A new {check}{on} was made by {who} | Findings rest on a first-hand {check}{on} |
    {who} examined {thing} directly | {who} looked at {thing} in person |
    {who} tested {thing} this morning | Checked {thing} myself |
    {who} inspected {thing} first-hand | Method: direct {check}{on} |
    {who} measured {thing} again | These notes describe a new {check}{on}, done by {who} |
    Saw {thing} with my own eyes | {who} took another {check}{on}, unaided |
    What follows is from a fresh {check}{on} | Status: primary. {who} made a new {check}{on} |
    {who} tried {thing} out independently | The evidence here is one new {check}{on} |
    {who} observed {thing} on the spot | Entry kind: first-hand. Work done: a {check}{on} |
    {who} personally assessed {thing} | Independent {check}{on} |
    This account rests on a {check}{on} that {who} conducted | {who} studied {thing} up close |
    {who} went and checked {thing} | The grounds are a new {check}{on}, carried out separately"""
)
"""Clauses which say that the author made an observation."""

RELAYS = split_entries(
    """{who} repeated {earlier} | {who} forwarded {earlier} | {who} only read {earlier} |
    {who} is quoting {earlier} | {who} summarised {earlier} | {who} copied {earlier} |
    This comes from {earlier} | Source: {earlier} | {who} heard it from a colleague |
    Findings rest on {earlier} only | {who} passed along {earlier} | Just sharing {earlier} |
    {who} took the answer from {earlier} | Method: transcribed from {earlier} |
    {who} echoed {earlier} | These notes restate {earlier} |
    According to {earlier}, a {check} was made by someone else |
    {who} was told about somebody's {check} | What follows is taken from {earlier} |
    Status: secondary. {who} reproduced {earlier} | {who} relied entirely on {earlier} |
    The evidence here is {earlier} and nothing else | {who} reposted {earlier} |
    Entry kind: second-hand. Work done: reading {earlier} | {who} paraphrased {earlier} |
    Repeating {earlier} | This account rests solely on {earlier} |
    {who} learned this from the news | People are saying so | Copy of {earlier} |
    {who} read about it online | The grounds are just {earlier}"""
)
"""Clauses which say that the author repeated another report."""

EARLIER_REPORTS = split_entries(
    """the cited report | the cited reports | an earlier report | the previous message |
    a colleague's note | the cited predecessor report | the post above |
    someone else's {check} | what a friend said | the last entry | another person's finding |
    the cited account"""
)
"""Noun phrases for the report that the author read."""

OBSERVATION_DENIALS = split_entries(
    """, and made no new measurement | , without any new {check} | ; no {check} was run |
    , but did not look at {thing} | . Nothing new was measured |
    , instead of running a new {check} | , and never tested anything |
    . New measurements: none | , having run no {check} | , rather than checking independently |
    , adding no observation | , with nothing measured"""
)
"""Suffixes for `RELAYS`, which deny that the author made an observation."""

RELAY_DENIALS = split_entries(
    """, without seeing any other report | , and copied nobody | ; no earlier report was used |
    , rather than repeating {earlier} | . Nothing was copied |
    , instead of relying on {earlier} | , working independently | . Reports consulted: none |
    , with no help from others | , and did not quote anyone"""
)
"""Suffixes for `OBSERVATIONS`, which deny that the author used another report."""

CITING_OBSERVATIONS = split_entries(
    """{who} read {earlier}. Then {own} | Having seen {earlier}, {own} |
    {own}, to confirm {earlier} | {own}, besides reading {earlier} |
    Prompted by {earlier}, {own} | {own}, once {earlier} arrived |
    {who} looked over {earlier}, and {own} | {own}, in addition to {earlier} |
    Following {earlier}, {own} | Not content with {earlier}, {own} |
    {own} after seeing {earlier}"""
)
"""Clauses which say that the author read another report and also made an observation."""

IRRELEVANT_QUALIFIERS = split_entries(
    """on an unrelated item | on a different item | of some other object | on another {subject} |
    of an unrelated {other} | on the {other} instead | on something unrelated |
    of the wrong {subject} | on a different {subject} | for an unconnected case |
    of the {other}"""
)
"""Prepositional phrases which say that a check was not of the question's subject."""

IRRELEVANT_SUBJECTS = split_entries(
    """an unrelated item | a different {subject} | the {other} | some other {subject} |
    something else entirely | an unrelated {other} | another {subject}"""
)
"""Noun phrases for an item that is not the question's subject."""

OUTCOME_ENDINGS = split_entries(
    """. The recorded outcome was {word}. | ; the outcome was {word}. | : {word}. |
    . Result: {word}. | . It came out {word}. | . {who} marks it {word}. |
    . The finding is {word}. | . Verdict: {word}. | , and the answer was {word}. |
    . {who} lists the outcome as being {word}. | . Outcome = {word}. |
    . It showed {word}, not {opposite}. | . Noted value: {word}. | . {who} concluded {word}. |
    . {word} was the result. | . Not {opposite} but {word}. | . Stated outcome: {word}. |
    . {who} puts it down as {word}. | , which returned {word}. | . Conclusion - {word}."""
)
"""Endings that give the result as an outcome word."""

STATE_ENDINGS = split_entries(
    """. It is {state}. | : it was {state}. | . It turned out to be {state}. |
    , and it looks {state}. | . It was clearly {state}. | , finding it {state}. |
    . Definitely {state}. | : {state}. | . {who} would call it {state}. |
    ; it appears {state}."""
)
"""Endings that give the result as a state of the subject."""
