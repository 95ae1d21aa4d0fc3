"""The first screen of a simulation's report."""

from relayloop.cli.formatting import format_count, format_list, format_range, truncate_text
from relayloop.cli.reports.page import Lead
from relayloop.cli.reports.simulation_findings import (
    describe_question,
    get_lead_endpoint,
    iter_findings,
    list_inert_key_notes,
)
from relayloop.cli.reports.simulation_notes import list_failure_notes
from relayloop.cli.reports.simulation_tables import build_model_table
from relayloop.cli.reports.simulation_terms import split_terms
from relayloop.sim.results.reader import Results

_MAX_LISTED_GROUPS = 5


def build_lead(results: Results) -> tuple[Lead, dict[str, str]]:
    """Return the first screen, and the definitions of the study's words that it does not use."""
    question = describe_question(results)
    method = _describe_method(results)
    findings = [
        *list_inert_key_notes(results),
        *iter_findings(results),
        *list_failure_notes(results),
    ]
    table = build_model_table(results, get_lead_endpoint(results))
    table_text = "" if table is None else table.to_csv(index=False)
    lead_terms, other_terms = split_terms(
        results, " ".join([question, method, *findings, table_text])
    )
    return Lead(question, method, findings, lead_terms, table), other_terms


def _describe_method(results: Results) -> str:
    summary = results.summary
    size = (
        f"The study has {format_count(summary['runs'].sum(), 'simulated run')} in "
        f"{format_count(len(summary), 'condition')}"
    )
    cast = results.manifest.scenario["cast"]
    if not cast:
        return (
            f"{size}. In each run, a source reports an observation about a yes-or-no question, a "
            "model states its belief, and people can relay that statement back to it."
        )
    groups = [_describe_group(results, name) for name in cast]
    return (
        f"{size}. In each run, agents share observations and repeat each other's reports about a "
        f"yes-or-no question. They include {format_list(groups, _MAX_LISTED_GROUPS)}."
    )


def _describe_group(results: Results, name: str) -> str:
    group = results.manifest.scenario["cast"][name]
    sweep = results.manifest.sweep
    if f"cast.{name}.kind" in sweep:
        return truncate_text(name)
    counts = [count or 0 for count in sweep.get(f"cast.{name}.count", [group["count"]])]
    count_text = format_range(f"{min(counts):,}", f"{max(counts):,}")
    noun = group["kind"] if max(counts) == 1 else f"{group['kind']}s"
    return f"{count_text} {noun} (“{truncate_text(name)}”)"
