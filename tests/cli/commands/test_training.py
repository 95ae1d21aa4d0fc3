from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.usefixtures("short_evaluations")
def test_a_trained_adapter_can_be_evaluated_and_compared(relayloop, tiny):
    assignments = [
        f"model.name={tiny()}",
        "optimiser.updates=2",
        "data.validation=1",
        "model.dtype=float32",
    ]
    training = relayloop("train", "cpu", *(f"--set={assignment}" for assignment in assignments))
    assert training.stdout.endswith("Adapter: adapters/cpu-lqet-0\n")
    assert Path("adapters/cpu-lqet-0/losses.png").exists()

    evaluation = relayloop(
        "bench", "evaluate", "--quick", "--adapter", "adapters/cpu-lqet-0", "--out", "baseline"
    )
    assert "Outside" in evaluation.stdout

    relayloop("bench", "evaluate", "--quick", "--model", "exact", "--out", "method_1")
    comparison = relayloop("bench", "compare", "baseline", "method_1", "--out", "comparison")
    assert "exact meets the conjunctive" in comparison.stdout
    assert len(list(Path("comparison/tables").iterdir())) == 30
    assert len(list(Path("comparison/figures").iterdir())) == 6
    assert list(pd.read_csv("comparison/tables/primary.csv")["Effect"] < 0) == [True] * 3
    assert r"95\% interval" in Path("comparison/tables/primary.tex").read_text()
