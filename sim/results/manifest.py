"""The manifest of a simulation study."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from relayloop.bench.scorer_description import ScorerDescription
from relayloop.common.manifest import Manifest
from relayloop.sim.results import migration


class Headline(BaseModel):
    """The contrast that answers a study's question, by the indices of its conditions."""

    endpoint: str
    condition: int
    baseline: int
    group: str | None = None
    model: str | None = None


class SimulationManifest(Manifest):
    """The manifest of `run`."""

    KIND: ClassVar[str] = "simulation"
    FORMAT: ClassVar[int] = 2

    name: str
    scenario: dict[str, Any]
    """The first condition with every default, and under `sweep` each varied key's values."""
    written: dict[str, Any]
    """The scenario as the user wrote it, with the overrides."""
    factors: dict[str, int] | None = None
    """The number of levels of each factor. None in release 0.1.0, which had only grids."""
    show: list[str]
    """The endpoints that tables and figures show."""
    unit: Literal["family", "replicate"]
    """The independent unit of the intervals."""
    headline: Headline | None = None
    question: str | None = None
    """The question in the comment on the first line of the scenario's file."""
    prompt_format: int
    models: list[ScorerDescription] = Field(default_factory=list)
    run_count: int | None = None
    """None in earlier releases."""

    @property
    def sweep(self) -> dict[str, list[Any]]:
        """The distinct values of each varied key."""
        return dict(self.scenario["sweep"])

    @property
    def user_endpoints(self) -> list[str]:
        """The names of the user's endpoints."""
        return list(self.scenario.get("endpoints", ()))

    @property
    def has_episodes(self) -> bool:
        """Whether any condition has more than one episode."""
        counts = [self.scenario.get("episodes", 1), *self.sweep.get("episodes", ())]
        return any(count != 1 for count in counts)

    def infer_table_files(self, directory: Path) -> list[str]:
        """Return the Parquet and CSV files of an earlier release, whose manifest lists none."""
        summaries = ["summary"]
        if self.factors is not None:
            summaries.append("contrasts")
        if self.format > 1:
            summaries += ["groups", "group_contrasts"]
        if self.has_episodes:
            summaries.append("episodes")
        paths = [f"{name}.{suffix}" for name in summaries for suffix in ("parquet", "csv")]
        return migration.infer_part_files(directory, self.format) + paths

    def find_missing_rows(self, directory: Path) -> list[str]:
        """Describe how `runs` in `directory` differs from one first episode for each run."""
        return migration.find_missing_runs(directory, self.run_count)
