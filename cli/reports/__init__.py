"""The HTML reports, and the tables that they share with the terminal."""

from relayloop.cli.reports.audit import write_audit
from relayloop.cli.reports.comparison import write_comparison
from relayloop.cli.reports.dispatch import write_report
from relayloop.cli.reports.fit import write_fit
from relayloop.cli.reports.inferred_audit import write_inferred_audit

__all__ = ["write_audit", "write_comparison", "write_fit", "write_inferred_audit", "write_report"]
