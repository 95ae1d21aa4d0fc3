import pytest


@pytest.fixture(scope="module")
def lora_overrides(tiny):
    """Overrides that make a LoRA preset train a tiny model in a few seconds."""
    return {
        "model": {"name": str(tiny()), "dtype": "float32", "device": "cpu"},
        "data": {"families": 12, "validation": 2},
        "lora": {"rank": 4, "alpha": 8, "dropout": 0.1},
        "optimiser": {"updates": 30, "families_per_update": 2, "learning_rate": 0.01, "warmup": 2},
        "validate_every": 10,
        "checkpoint_every": 4,
    }
