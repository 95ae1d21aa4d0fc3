"""The agent that publishes observations."""

from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.message import Message
from relayloop.sim.setup.agent_config import GroupConfig
from relayloop.sim.setup.author_names import AuthorNames
from relayloop.sim.texts.anonymous import ANONYMOUS


class SourceAgent(ReportingAgent):
    """Publishes its observations. It receives no messages and has no belief."""

    kind = "source"
    default_speech_mode = "nothing"
    default_observation_rounds = (0,)

    @classmethod
    def choose_authors(cls, name: str, group: GroupConfig, names: AuthorNames) -> tuple[str, ...]:
        """Allocate a person's name only if the agent is its own source."""
        if names.agents_are_sources:
            return super().choose_authors(name, group, names)
        return (name,)  # its observations carry the name of the world's source

    def make_observation(self) -> Message | None:
        """Observe the world if that is due in this round, and publish the observation."""
        message = super().make_observation()
        if message:
            self.model.router.post_message(message)
            if self.model.text_channel:
                self.model.text_channel.record_post(message)
        return message

    def _get_seen_source_name(self) -> str | None:
        channel = self.model.text_channel
        return ANONYMOUS if channel and channel.is_text_only else None
