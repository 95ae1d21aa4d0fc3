"""Refuse a condition whose runs must exceed a limit, and warn of one whose runs may."""

from collections.abc import Iterator

from relayloop.bench.evidence.provenance import MAX_ROOTS
from relayloop.common.errors import InputError
from relayloop.sim.studies.minimum_size import compute_observation_bounds, count_minimum_reports
from relayloop.sim.studies.study import Condition

MEMORY_REFUSAL_FACTOR = 4
"""The estimate is an upper bound, so a run is refused only at this multiple of the memory."""


def check_limits(condition: Condition, memory_limit_bytes: float) -> None:
    """Raise `InputError` if every run of `condition` must fail, or it is far too large to fit."""
    compiled = condition.compiled
    location = "".join(f"{key} = {value}: " for key, value in condition.values.items())
    observation_count = compute_observation_bounds(compiled).minimum
    if observation_count > MAX_ROOTS:
        raise InputError(
            f"{location}a run makes at least {observation_count:,} observations in one episode, "
            f"and the limit is {MAX_ROOTS:,}; use fewer observing agents or observations"
        )
    max_reports = condition.scenario.max_reports
    may_exceed = condition.run_size.report_count > max_reports
    report_count = count_minimum_reports(compiled) if may_exceed else 0
    if report_count > max_reports:
        raise InputError(
            f"{location}a run makes at least {report_count:,} reports in one episode, and "
            f"max_reports is {max_reports:,}; raise it, or use fewer agents, links or rounds"
        )
    if condition.run_size.memory_bytes > MEMORY_REFUSAL_FACTOR * memory_limit_bytes:
        raise InputError(location + _describe_memory_excess(condition, memory_limit_bytes))


def iter_limit_warnings(condition: Condition, memory_limit_bytes: float) -> Iterator[str]:
    """Yield a warning for each limit that some run of `condition` may exceed."""
    scenario = condition.scenario
    size = condition.run_size
    if size.report_count > scenario.max_reports:
        yield (
            f"a run may reach {size.report_count:,} reports, and stops at max_reports "
            f"({scenario.max_reports:,}); use fewer rounds, relays or links"
        )
    if size.memory_bytes > memory_limit_bytes:
        yield _describe_memory_excess(condition, memory_limit_bytes)
    observation_count = compute_observation_bounds(condition.compiled).maximum
    posed_share = 1 if scenario.wording.text_only else scenario.lineage.pose
    posed_count = round(posed_share * size.report_count)
    if observation_count + posed_count > MAX_ROOTS:
        cause = ", with the reports that pose as one" if posed_count else ""
        yield (
            f"a run may reach {observation_count + posed_count:,} observations{cause}, and stops "
            f"at {MAX_ROOTS:,}; use fewer agents or rounds"
        )


def _describe_memory_excess(condition: Condition, memory_limit_bytes: float) -> str:
    return (
        f"a run may need {condition.run_size.memory_bytes / 2**30:,.1f} GiB of memory, and this "
        f"machine allows {memory_limit_bytes / 2**30:,.1f} GiB; use fewer agents, links, rounds "
        "or episodes, or lower max_reports if runs stay far below it"
    )
