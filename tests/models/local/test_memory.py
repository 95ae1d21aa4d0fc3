import pytest
import torch

from relayloop.models import load_scorer
from relayloop.models.engine.engine import Engine
from relayloop.models.local import local_model
from tests.tiny_models import load_reference_model


def raise_mps_error():
    raise RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB, max allowed: 9.07 GB).")


@pytest.mark.parametrize(
    "allocate",
    [lambda: torch.empty(2**60, dtype=torch.uint8), lambda: bytearray(2**60), raise_mps_error],
    ids=["torch", "python", "mps"],
)
def test_a_failed_allocation_shrinks_the_batch(tiny, allocate):
    def limit_token_count(module, arguments):
        if arguments[0].shape[1] > 100:
            allocate()

    model = load_reference_model(tiny())
    prompts = [[token] * 30 for token in range(2, 12)]
    expected = Engine(model, [5, 6]).score_prompts(prompts)
    engine = Engine(model, [5, 6])
    model.model.layers[1].register_forward_pre_hook(limit_token_count)
    assert engine.score_prompts(prompts) == pytest.approx(expected, abs=1e-4)
    assert engine.prefill_token_budget < 100


def test_another_runtime_error_is_not_retried(tiny):
    model = load_reference_model(tiny())
    engine = Engine(model, [5, 6])
    model.model.layers[1].register_forward_pre_hook(lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="inconsistent tensor size"):
        engine.score_prompts([[2, 3]])


def test_neither_a_float32_copy_nor_the_kv_cache_exceeds_the_available_memory(tiny, monkeypatch):
    available_bytes = 8 * 2**20
    monkeypatch.setattr(local_model, "get_available_memory_bytes", lambda: available_bytes)
    scorer = load_scorer(tiny(), dtype="bfloat16", device="cpu")
    monkeypatch.delattr(local_model, "load_models")
    assert "a float32 copy needs 0.5 GiB" in scorer.describe()["precision_noise"]["not_measured"]
    assert 0 < scorer.model.engine.kv_cache_bytes <= available_bytes / 2
