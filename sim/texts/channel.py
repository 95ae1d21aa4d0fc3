"""The steps between posting a report in words and delivering it."""

from collections.abc import Mapping
from typing import NamedTuple

from relayloop.bench.prompts.render import render_report_text
from relayloop.bench.scorer import Failure, Scorer
from relayloop.common.errors import InputError
from relayloop.models.language_model import SeededPrompt
from relayloop.sim.agent_state import Mind
from relayloop.sim.lockstep import RewriteRequest, RoundGenerator
from relayloop.sim.message import Message
from relayloop.sim.message_log import MessageLog
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup.compiled_wording import COPY, CompiledWording
from relayloop.sim.texts.accounts import AccountSampler, format_opinion
from relayloop.sim.texts.anonymous import hide_lineage
from relayloop.sim.texts.inferred_lineage import LineageLinker

_SEED_LIMIT = 2**31  # some servers parse a seed as a signed 32-bit integer


class _PendingRelay(NamedTuple):
    message: Message
    parent: Message
    rewriter_name: str
    seed: int


class TextChannel:
    """Gives the reports of one episode their texts. A run without relays in words has none.

    A relay is recorded at once, and gets its text at the end of the turn, before it is delivered.
    The relays of all agents and runs can so be generated in one batch.
    """

    def __init__(self, wording: CompiledWording, ledger: MessageLog, rng: RunRng) -> None:
        self.is_text_only = wording.table.text_only
        self.infers_lineage = wording.infers_lineage
        self.accounts = AccountSampler(wording, ledger.seen, rng)
        self._wording = wording
        self._ledger = ledger
        self._rng = rng
        self._pending_relays: list[_PendingRelay] = []
        self._new_posts: list[Message] = []
        self._linker = LineageLinker()

    def request_text(self, relay: Message, parent: Message, group: str, *purpose: object) -> None:
        """Have the rewriter of `group` write `relay` from `parent`. `purpose` keys the seed."""
        name = self._wording.rewriter_names[group]
        if name is None:
            return
        seed = 0
        if name != COPY:
            draw = self._rng.draw_uniform("rewrite", self._ledger.round, relay.speaker, *purpose)
            seed = int(draw * _SEED_LIMIT)
        self._pending_relays.append(_PendingRelay(relay, parent, name, seed))

    def prepare_message(self, message: Message) -> None:
        """Reduce the unrecorded `message` to what listeners are shown."""
        if not self.is_text_only:
            return
        context = self._ledger.seen.context
        if message.kind != "relay" and message.report.text is None:
            message.set_text(format_opinion(message.outcome, context))
        hide_lineage(message, context)

    def record_post(self, message: Message) -> None:
        """Note that `message` was published. Only public messages take part in inference."""
        if self.infers_lineage and message.listener is None:
            self._new_posts.append(message)

    def complete_posts(
        self, scorers: Mapping[str, Scorer], minds: Mapping[str, Mind]
    ) -> RoundGenerator:
        """Write this turn's relays, and then infer the parents of its posts that cite none.

        Raises
        ------
        InputError
            If a rewriter gives no usable text.
        """
        while self._pending_relays:
            yield from self._write_next_relays(scorers)
        if self._new_posts:
            links = self._linker.infer_links(self._new_posts)
            self._new_posts = []
            self._ledger.link_messages(links)
            for speaker in minds.keys() & {message.speaker for message, _ in links}:
                minds[speaker].refresh_root_mask()

    def _write_next_relays(self, scorers: Mapping[str, Scorer]) -> RoundGenerator:
        """Write the pending relays whose parents have their texts: one step of each chain."""
        relays = self._pending_relays
        unwritten = {relay.message.index for relay in relays}
        self._pending_relays = [relay for relay in relays if relay.parent.index in unwritten]
        messages = []
        requests = []
        for message, parent, name, seed in relays:
            if parent.index in unwritten:
                continue
            parent_text = render_report_text(parent.report, self._ledger.seen)
            if name == COPY:
                self._ledger.set_text(message, parent_text)
            else:
                rewriter = self._wording.get_rewriter(name, scorers)
                messages.append(message)
                requests.append(RewriteRequest(rewriter, SeededPrompt(parent_text, seed)))
        if not requests:
            return
        for message, text in zip(messages, (yield requests), strict=True):
            if isinstance(text, Failure):
                raise InputError(f"relay.rewrite, for a relay by {message.speaker!r}: {text}")
            self._ledger.set_text(message, text)
