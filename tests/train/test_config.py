import numpy as np
import pytest

from relayloop.train import load_config
from relayloop.train.lora_recipe import select_batch_indices
from relayloop.train.trainer import compute_learning_rate


@pytest.fixture(params=["qwen3-4b", "phi-4-mini"])
def gpu_config(request):
    return load_config(request.param)


def test_gpu_presets_match_table_4(gpu_config):
    assert list(gpu_config.data.model_dump().values()) == [17, 4000, 400, 768]
    assert list(dict(gpu_config.lora).values()) == [32, 64, 0.05, "float32"]
    assert list(dict(gpu_config.optimiser).values()) == [500, 16, 2e-4, 15, 0, 1]
    assert gpu_config.model.dtype == "nf4"


def test_gpu_presets_train_on_each_family_twice(gpu_config):
    indices = [
        index for update in range(500) for index in select_batch_indices(gpu_config, 4000, update)
    ]
    assert sorted(indices) == sorted([*range(4000)] * 2)


def test_gpu_presets_warm_up_and_then_decay_the_learning_rate(gpu_config):
    rates = [compute_learning_rate(gpu_config.optimiser, update) for update in range(500)]
    assert (np.argmax(rates), max(rates)) == (14, 2e-4)
    assert (rates[257], rates[-1]) == pytest.approx((1e-4, 0), abs=1e-6)
