import pytest
import torch

from relayloop.models.engine import attention_plan
from relayloop.models.engine.packed_batch import PackedBatch
from relayloop.models.engine.tree import build_branches


def count_query_key_pairs(prompt_count):
    branches = build_branches([[token] * 200 for token in range(prompt_count)])
    plan = PackedBatch(branches, torch.device("cpu")).all_queries.tile_plan
    return sum(tiles.full_mask.numel() for tiles in plan)


@pytest.mark.parametrize(
    "cost_model", [attention_plan.CPU_COST_MODEL, attention_plan.GPU_COST_MODEL], ids=["cpu", "gpu"]
)
def test_attention_cost_is_linear_in_the_prompt_count(cost_model, monkeypatch):
    monkeypatch.setattr(attention_plan, "CPU_COST_MODEL", cost_model)
    assert count_query_key_pairs(40) <= 10.5 * count_query_key_pairs(4)
