"""The readouts by name."""

from relayloop.common.errors import make_unknown_name_error
from relayloop.models.readouts.answer import AnswerReadout
from relayloop.models.readouts.choice import ChoiceReadout
from relayloop.models.readouts.logits import LogitsReadout
from relayloop.models.readouts.reader import ReaderReadout
from relayloop.models.readouts.readout import Readout
from relayloop.models.readouts.stated import StatedReadout

_READOUT_CLASSES: list[type[Readout]] = [
    LogitsReadout,
    AnswerReadout,
    ChoiceReadout,
    StatedReadout,
    ReaderReadout,
]
READOUTS = {readout.name: readout for readout in _READOUT_CLASSES}


def get_readout(name: str | None) -> type[Readout]:
    """Return the readout class `name`, or `logits` for None. Raise `InputError` if unknown."""
    if name is None:
        return LogitsReadout
    if name not in READOUTS:
        raise make_unknown_name_error("readout for a language model:", name, READOUTS)
    return READOUTS[name]
