"""Run tasks in this process, with one set of scorers loaded at a time."""

from dataclasses import dataclass

from relayloop.bench.scorer import FallibleScorer, Scorer
from relayloop.bench.scorer_description import ScorerDescription, describe_scorer
from relayloop.common.errors import prefix_errors
from relayloop.execution.job import Job, Tables, Task, TaskProgressCallback
from relayloop.models.loading import load_scorers
from relayloop.models.local.memory import release_memory


@dataclass(frozen=True)
class TaskResult:
    """A task's tables, and its scorers' descriptions if they were requested."""

    tables: Tables
    scorer_descriptions: list[ScorerDescription]


class Worker:
    """Runs the tasks of `job`. `worker_index` selects the GPU, and `cache` the score cache."""

    def __init__(self, job: Job, cache: bool, worker_index: int = 0) -> None:
        self._job = job
        self._cache = cache
        self._worker_index = worker_index
        self._scorers: dict[str, Scorer] = {}
        self._scorer_key: str | None = None
        self._has_local_model = False

    def run_task(
        self,
        task: Task,
        describe_scorers: bool,
        progress: TaskProgressCallback = lambda completed: None,
    ) -> TaskResult:
        """Load the scorers of `task` if necessary, and return its result."""
        if self._scorer_key != task.scorer_key:
            self._load_scorers(task)
        for scorer in self._scorers.values():
            if isinstance(scorer, FallibleScorer):
                scorer.clear_memory_cache()  # so that packing does not depend on earlier tasks
        tables = self._job.run_task(task, self._scorers, progress)
        descriptions = []
        if describe_scorers:
            descriptions = [describe_scorer(scorer, name) for name, scorer in self._scorers.items()]
        return TaskResult(tables, descriptions)

    def unload_scorers(self) -> None:
        """Discard the loaded scorers and free their memory."""
        self._scorer_key = None
        self._scorers.clear()
        if self._has_local_model:
            release_memory()
        self._has_local_model = False

    def _load_scorers(self, task: Task) -> None:
        self.unload_scorers()
        self._has_local_model = any(spec.is_local for spec in task.specs.values())
        if self._worker_index and self._has_local_model:
            from relayloop.models.local.weights import select_gpu  # imports torch

            select_gpu(self._worker_index)
        with prefix_errors("models"):
            self._scorers = load_scorers(task.specs, self._cache)
        self._scorer_key = task.scorer_key
