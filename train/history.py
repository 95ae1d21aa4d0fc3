"""The loss history of a training run. This module does not import torch."""

from typing import Any

HISTORY_FILE = "history.csv"

History = list[dict[str, Any]]
"""A row for each update and each validation: `step`, `split`, the losses, device and precision."""
