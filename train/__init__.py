"""Training objectives, and the LoRA and QLoRA trainer."""

from relayloop.train.config import PRESETS, Config, load_config
from relayloop.train.objectives import OBJECTIVES
from relayloop.train.run import train

__all__ = ["OBJECTIVES", "PRESETS", "Config", "load_config", "train"]
