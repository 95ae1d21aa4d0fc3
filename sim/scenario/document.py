"""A scenario file with its overrides applied. This is the only untyped form of a scenario."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import RootModel

from relayloop.bench.families.splits import DATA_SEED
from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.overrides import apply_overrides, normalize_overrides, to_plain_data
from relayloop.common.validation import Integer, match_key_case, validate_data
from relayloop.sim.scenario.design import (
    Design,
    Factor,
    create_grid_factor,
    create_listed_factor,
    create_sampled_factor,
    flatten_table,
    is_axis,
    remove_duplicates,
)
from relayloop.sim.scenario.schema import Scenario

_DESIGN_KEYS = ("conditions", "sample")


class ScenarioDocument:
    """A parsed scenario, split into the keys that all conditions share and the design.

    Parameters
    ----------
    table
        The parsed file.
    directory
        The base of relative paths in `table`.
    overrides
        Values by dotted key. One value pins a swept key, and a list or range replaces its values.
        `sweep.KEY` sweeps a further key.

    Raises
    ------
    InputError
        If the design is invalid.
    """

    def __init__(
        self, table: Mapping[str, Any], directory: Path, overrides: Mapping[str, Any]
    ) -> None:
        self.directory = directory
        self._file_table = to_plain_data(table)
        sweep = self._file_table.pop(match_key_case("sweep", self._file_table), {})
        if not isinstance(sweep, dict):
            raise InputError(f"sweep must be a table of keys and their values, got {sweep!r:.60}")
        self._sweep = flatten_table(sweep)
        sample_key = match_key_case("sample", self._file_table)
        if isinstance(self._file_table.get(sample_key), dict):
            self._file_table[sample_key] = flatten_table(self._file_table[sample_key])

        self.fixed_overrides: dict[str, Any] = {}
        """The overrides that set a key for all conditions."""
        unquoted = {key.replace('"', ""): value for key, value in overrides.items()}
        for key, value in normalize_overrides(unquoted).items():
            self._add_override(key, value)
        self._shared_table = apply_overrides(self._file_table, self.fixed_overrides)
        self._design_tables = {}
        for key in _DESIGN_KEYS:
            if (spelling := match_key_case(key, self._shared_table)) in self._shared_table:
                self._design_tables[key] = self._shared_table.pop(spelling)
        self.design = self._build_design()

    def is_swept(self, key: str) -> bool:
        """Return whether `[sweep]` has the dotted `key`."""
        return match_key_case(key, self._sweep) in self._sweep

    def get_file_value(self, key: str) -> Any:
        """Return the value of the dotted `key` before any override, or None."""
        values = flatten_table(self._file_table)
        return values.get(match_key_case(key, values))

    def validate_condition(self, values: Mapping[str, Any]) -> Scenario:
        """Return the scenario with one condition's `values` set. Raise `InputError` if invalid."""
        return validate_data(Scenario, apply_overrides(self._shared_table, values), self.directory)

    def to_table(self, design: Design) -> dict[str, Any]:
        """Return the document as one table, whose `[sweep]` lists the grid values of `design`."""
        sweep = {
            factor.name: [level[factor.name] for level in factor.levels]
            for factor in design.factors
            if factor.name not in _DESIGN_KEYS
        }
        return self._shared_table | {"sweep": sweep} | self._design_tables

    def _add_override(self, dotted_key: str, value: Any) -> None:
        key = match_key_case(dotted_key.removeprefix("sweep."), self._sweep)
        if dotted_key.startswith("sweep.") or (key in self._sweep and is_axis(value)):
            self._sweep[key] = value
        elif key in self._sweep:
            self._sweep[key] = [value]
        elif dotted_key.startswith("sample."):
            sample = self._file_table.setdefault(match_key_case("sample", self._file_table), {})
            sample[match_key_case(dotted_key.removeprefix("sample."), sample)] = value
        else:
            self.fixed_overrides[key] = value

    def _build_design(self) -> Design:
        factors = [create_grid_factor(key, axis) for key, axis in self._sweep.items()]
        if "conditions" in self._design_tables:
            listed = create_listed_factor(self._design_tables["conditions"])
            factors.append(self._drop_fixed_keys(listed))
        if "sample" in self._design_tables:
            sampled = create_sampled_factor(self._design_tables["sample"], self._read_seed())
            factors.append(self._drop_fixed_keys(sampled))
        return Design(factors)

    def _drop_fixed_keys(self, factor: Factor) -> Factor:
        levels = [
            {key: value for key, value in level.items() if key not in self.fixed_overrides}
            for level in factor.levels
        ]
        return replace(factor, levels=remove_duplicates(levels))

    def _read_seed(self) -> int:
        seed = self._shared_table.get(match_key_case("seed", self._shared_table), DATA_SEED)
        with prefix_errors("seed"):
            return validate_data(RootModel[Integer], seed).root
