"""One run that is simulated on demand, and whose earlier rounds stay available."""

import logging
from collections.abc import Mapping

from relayloop.bench.prompts.templates import LABELS
from relayloop.bench.scorer import Scorer
from relayloop.cli.viewer.layout import Layout, compute_layout
from relayloop.cli.viewer.recording import EpisodeRecording, Snapshot
from relayloop.common.errors import InputError, summarize_error
from relayloop.models.readouts.readout import Readout
from relayloop.sim import FeedbackModel
from relayloop.sim.setup.compiler import CompiledScenario

MAX_AGENTS = 1000

_logger = logging.getLogger(__name__)


class ViewerRun:
    """One run of a condition. Its snapshot at step k is the state after k rounds.

    Parameters
    ----------
    compiled
        The condition.
    world_index
        The run's index in its condition, which selects the family and the replicate.

    Raises
    ------
    InputError
        If the condition has more than `MAX_AGENTS` agents, or no run at `world_index`.
    """

    def __init__(self, compiled: CompiledScenario, world_index: int) -> None:
        scenario = compiled.scenario
        agent_count = len(compiled.agent_names)
        if agent_count > MAX_AGENTS:
            raise InputError(
                f"the viewer draws at most {MAX_AGENTS:,} agents, got {agent_count:,}; lower a "
                "group's `count`"
            )
        self.world_count = scenario.world.family_count * scenario.replicates
        if not 0 <= world_index < self.world_count:
            raise InputError(f"world must be from 0 to {self.world_count - 1}, got {world_index}")
        self.compiled = compiled
        self.error_message = ""
        """The error that stopped the run, if any."""
        self.labels = {
            name: spec.labels or LABELS[0] for name, spec in compiled.model_specs.items()
        }
        """The labels in each model's prompts. A language model's are known once it has loaded."""
        family, replicate = divmod(world_index, scenario.replicates)
        self._model = FeedbackModel(compiled, family, replicate, scorers={}, collect_data=False)
        self.episodes = [EpisodeRecording(self._model)]
        self.snapshots = [self.episodes[0].take_snapshot(self._model, previous=None)]
        self._layouts: dict[tuple[str, ...], Layout] = {}

    @property
    def last_step(self) -> int:
        """The number of rounds that have been simulated."""
        return len(self.snapshots) - 1

    @property
    def is_running(self) -> bool:
        """Whether another round can be simulated."""
        return bool(self._model.running)

    def simulate_round(self, scorers: Mapping[str, Scorer]) -> None:
        """Simulate and record one round. After an error, set `error_message` and stop the run."""
        model = self._model
        for name, scorer in scorers.items():
            if isinstance(scorer, Readout):
                self.labels[name] = scorer.model.labels
        model.scorers = scorers
        try:
            model.step()
            if model.episode == len(self.episodes):
                self.episodes.append(EpisodeRecording(model))
            self.snapshots.append(self.episodes[-1].take_snapshot(model, self.snapshots[-1]))
        except Exception as error:  # a user's plug-in can raise any type
            self.error_message = summarize_error(error)
            if not isinstance(error, InputError | OSError):
                self.error_message = f"{type(error).__name__}: {self.error_message}"
                _logger.exception("step %d failed", self.last_step + 1)
            self.stop_run()
        finally:
            model.scorers = {}  # lets the session free them when another model is selected

    def stop_run(self) -> None:
        """Stop the model, so that Mesa releases it. The snapshots remain."""
        self._model.stop_run()

    def get_layout(self, snapshot: Snapshot) -> Layout:
        """Return the positions of the agents of `snapshot`. They change only with the agents."""
        names = tuple(snapshot.agents)
        if names not in self._layouts:
            self._layouts[names] = compute_layout(names, snapshot.edges)
        return self._layouts[names]
