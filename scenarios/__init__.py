"""The shipped scenarios. The first line of each file is the question that it asks."""

from pathlib import Path

SCENARIOS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
