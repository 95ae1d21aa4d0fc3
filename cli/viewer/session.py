"""The state that all browser tabs share: a scenario, its recent runs and the loaded scorers."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from relayloop.bench.scorer import Scorer
from relayloop.cli.viewer.controls import ScenarioControls, Settings
from relayloop.cli.viewer.opening import choose_opening
from relayloop.cli.viewer.run import ViewerRun
from relayloop.common.input_files import find_toml
from relayloop.models.loading import load_scorers
from relayloop.models.local.memory import release_memory
from relayloop.models.rules import RULE_SCORERS
from relayloop.models.spec import ModelSpec
from relayloop.scenarios import SCENARIOS

_MAX_CACHED_RUNS = 4
_ADVANCE_TIMEOUT_SECONDS = 0.3


class ViewerSession:
    """A scenario and its runs. It is not thread-safe, but any thread may read `activity`.

    Parameters
    ----------
    scenario
        A TOML file, or the name of a shipped scenario.
    overrides
        Scenario values by dotted key.
    cache
        Whether language models use the score cache on disk.

    Raises
    ------
    InputError
        If the scenario is invalid, or too large to draw.
    """

    def __init__(
        self, scenario: str | Path, overrides: Mapping[str, Any], cache: bool = True
    ) -> None:
        self.controls = ScenarioControls(scenario, overrides)
        self.description = _read_shipped_question(find_toml(scenario, SCENARIOS))
        self.opening = choose_opening(self.controls.study)
        self.opening_settings = self.controls.format_settings(self.opening.condition_index)
        self.activity = ""
        """A sentence about the slow operation in progress, if any."""
        self._use_cache = cache
        self._runs: dict[object, ViewerRun] = {}  # least recently used first
        self._scorers: dict[str, Scorer] = {}
        self._scorers_key = ""
        self.get_run(self.opening_settings, self.opening.world_index)

    def get_run(self, settings: Settings, world_index: int, *, restart: bool = False) -> ViewerRun:
        """Return the run that `settings` and `world_index` select: a cached one unless `restart`.

        Raises
        ------
        InputError
            If `settings` or `world_index` is invalid.
        """
        key = frozenset(settings.items()), world_index
        run = self._runs.pop(key, None)
        if run and restart:
            run.stop_run()
        if run is None or restart:
            run = ViewerRun(self.controls.compile_condition(settings), world_index)
        self._runs[key] = run
        if len(self._runs) > _MAX_CACHED_RUNS:
            self._runs.pop(next(iter(self._runs))).stop_run()
        return run

    def advance_run(self, run: ViewerRun, step: int) -> None:
        """Simulate `run` toward `step`. After a timeout it starts no round, so a tab can pause.

        Raises
        ------
        InputError, OSError
            If a model cannot be loaded. The run is unchanged, so the call can be repeated.
        """
        deadline = time.monotonic() + _ADVANCE_TIMEOUT_SECONDS
        while run.is_running and run.last_step < step:
            scorers = self._get_scorers(run.compiled.model_specs)
            round_index = run.last_step % run.compiled.scenario.belief_round_count
            with self._set_activity(f"Simulating round {round_index}"):
                run.simulate_round(scorers)
            if time.monotonic() > deadline:
                break

    def _get_scorers(self, specs: Mapping[str, ModelSpec]) -> dict[str, Scorer]:
        """Return the scorers of `specs`. Those of the latest specs that need loading are kept."""
        names = [name for name, spec in specs.items() if spec.kind not in RULE_SCORERS]
        if not names:
            return load_scorers(specs)
        if (key := repr(specs)) != self._scorers_key:
            noun = "model" if len(names) == 1 else "models"
            with self._set_activity(f"Loading the {noun} {', '.join(names)}"):
                self._release_scorers()
                self._scorers = load_scorers(specs, self._use_cache)
            self._scorers_key = key
        return self._scorers

    def _release_scorers(self) -> None:
        if self._scorers:
            self._scorers = {}
            self._scorers_key = ""
            release_memory()

    @contextmanager
    def _set_activity(self, activity: str) -> Iterator[None]:
        self.activity = activity
        try:
            yield
        finally:
            self.activity = ""


def _read_shipped_question(path: Path) -> str:
    """Return the question in the first line of a shipped scenario, or "" for another `path`."""
    if path not in SCENARIOS.values():
        return ""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
