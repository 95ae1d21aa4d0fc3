"""Write a fit's directory: its report, its tables and its scenario keys."""

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from relayloop.cli import fit_summary
from relayloop.cli.figures.fit import plot_fit
from relayloop.cli.reports.page import FigureSpec, Lead, Section, write_page
from relayloop.cli.reports.terms import get_terms
from relayloop.common.atomic_write import write_text
from relayloop.common.csv_writer import write_csv
from relayloop.common.manifest import Manifest
from relayloop.common.plugins import compute_source_digest
from relayloop.common.study_directory import acquire_output_directory, mark_finished
from relayloop.sim.fitting.fit import Fit


class FitManifest(Manifest):
    """The manifest of `fit --out`."""

    KIND: ClassVar[str] = "fit"

    rule: str
    fixed_values: dict[str, Any]
    seed: int


def write_fit(fit: Fit, out: str | Path) -> Path:
    """Write a fit as a report, three CSV tables and `keys.toml`.

    Parameters
    ----------
    fit
        The result of `sim.fit`.
    out
        The output directory.

    Returns
    -------
    Path
        The `report.html` in `out`.

    Raises
    ------
    InputError
        If `out` holds another study or other files.
    """
    directory = Path(out)
    model = fit.model
    fields = {"rule": model.rule_name, "fixed_values": model.fixed_values, "seed": fit.seed}
    digests = [compute_source_digest(table.plugin_name) for table in model.tables.values()]
    manifest = FitManifest.from_identity([fields, digests, fit.judgments.table.to_csv()], **fields)
    keys = fit_summary.format_scenario_keys(fit)
    sections = [
        Section(
            "Parameters",
            ["Fitted to all people, with intervals over people."],
            table=fit_summary.build_parameter_table(fit),
        ),
        Section(
            "Held-out people",
            [fit_summary.describe_held_out_people(fit)],
            FigureSpec("fit", partial(plot_fit, fit)),
            fit_summary.build_score_table(fit),
        ),
        Section("Scenario keys", ["keys.toml has the same table."], listing=keys),
    ]
    lead = Lead(
        question=f"How well does the rule {model.rule_name} predict real people's judgments?",
        method=f"{fit_summary.describe_data(fit)} It is tested on people who were held out.",
        findings=[*fit_summary.iter_parameter_notes(fit), *fit_summary.iter_comparisons(fit)],
        terms=get_terms(
            "Held-out people",
            "Baseline",
            "Error",
            "Log likelihood",
            "Not identified",
            "95% interval",
        ),
    )
    with acquire_output_directory(directory, manifest):
        write_csv(fit.parameters.reset_index(), directory / "parameters.csv")
        write_csv(fit.scores.reset_index(), directory / "scores.csv")
        write_csv(fit.predictions, directory / "predictions.csv")
        write_text(directory / "keys.toml", f"{keys}\n")
        report_path = write_page(directory, f"Fit of {model.rule_name}", lead, sections)
        mark_finished(directory, manifest)
    return report_path
