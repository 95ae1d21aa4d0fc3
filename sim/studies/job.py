"""A study as a job for the scheduler."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from relayloop.bench.evidence.files import serialize_transcript
from relayloop.bench.scorer import Scorer
from relayloop.common import plugins
from relayloop.common.errors import prefix_errors
from relayloop.execution.job import Tables, Task, TaskProgressCallback
from relayloop.models.resolution import compute_model_digests
from relayloop.sim.network_files.reader import read_network_identity
from relayloop.sim.results.table_builder import TableBuilder
from relayloop.sim.studies.batch_runner import BatchRunner, raise_gc_threshold
from relayloop.sim.studies.plan import plan_tasks
from relayloop.sim.studies.study import Study


@dataclass(frozen=True)
class StudyJob:
    """Implements `Job` for a simulation study."""

    study: Study

    @cached_property
    def condition_table(self) -> pa.Table:
        """A row for each condition, with its scorers' names and the varied keys' values."""
        conditions = self.study.conditions
        columns = {
            "model": [
                "+".join(condition.compiled.scorer_specs) or "none" for condition in conditions
            ]
        }
        for key in self.study.sweep:
            columns[key] = _encode_values([condition.values[key] for condition in conditions])
        return pa.table(columns)

    def plan_tasks(self) -> list[Task]:
        """Return the study's tasks."""
        return plan_tasks(self.study)

    def run_task(
        self, task: Task, scorers: Mapping[str, Scorer], progress: TaskProgressCallback
    ) -> Tables:
        """Simulate the runs of `task` with `scorers`, and return their tables."""
        partition = task.payload
        conditions = [self.study.conditions[index] for index in partition.condition_indices]
        is_single_run = len(conditions) == len(partition.world_indices) == 1
        builder = TableBuilder(self.study.user_endpoints, task.stamps if is_single_run else {})
        runner = BatchRunner(self.study, scorers, builder, progress)
        with raise_gc_threshold(max(other.run_size.edge_count for other in conditions)):
            for runs in partition.iter_batches(self.study):
                runner.run_batch(runs)
            return builder.build_tables(self.condition_table)

    def compute_input_digests(self) -> list[object]:
        """Return the hashes of the study's weights and code, and the content of its input files.

        The list is part of the study's identity, so its layout must not change.
        """
        conditions = [condition.compiled for condition in self.study.conditions]
        specs = {
            repr(spec): spec for condition in conditions for spec in condition.model_specs.values()
        }
        with prefix_errors("models"):
            digests: list[object] = list(map(compute_model_digests, specs.values()))
        plugin_names = {name for condition in conditions for name in condition.plugin_names}
        digests += map(plugins.compute_source_digest, sorted(plugin_names))
        # Each condition has two entries. A file's content is listed at its first use only.
        seen_transcripts: set[str | None] = set()
        seen_networks: set[str | None] = set()
        for condition in conditions:
            transcript_path = condition.scenario.world.transcript
            network_path = condition.network_factory.arguments.get("file")
            transcript = network = None
            if condition.initial_transcript and transcript_path not in seen_transcripts:
                transcript = serialize_transcript(condition.initial_transcript)
            if network_path and network_path not in seen_networks:
                network = read_network_identity(Path(network_path))
            digests += [transcript, network]
            seen_transcripts.add(transcript_path)
            seen_networks.add(network_path)
        return digests


def _encode_values(values: list[Any]) -> list[Any]:
    """Return `values` as one column. Unless all have one scalar type, non-strings become JSON."""
    types = {float if type(value) is int else type(value) for value in values if value is not None}
    if types in ({float}, {str}, {bool}):
        return values
    return [value if isinstance(value, str) else json.dumps(value) for value in values]
