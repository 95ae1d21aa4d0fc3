"""The command line. Figures are in `relayloop.cli.figures`, and HTML reports in `.reports`."""

from relayloop.cli.main import app

__all__ = ["app"]
