"""Measure adapters on held-out worlds of the wide distribution, against the exact log odds."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from transformers import AutoTokenizer

from relayloop.bench import exact_log_odds
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.splits import DATA_SEED
from relayloop.bench.scorer import score_transcripts
from relayloop.bench.targets import logit
from relayloop.common.rng import KeyedRng
from relayloop.models import load_scorer
from relayloop.train import load_config
from relayloop.train.wide.datasets import WideDataset

_SET_SIZES = {"no relays": 200, "relays": 120, "free wording": 50}


def draw_sets(split: str) -> Iterator[tuple[str, Transcript]]:
    """Yield each set's name with each of its transcripts. Every count is uniform in its range."""
    tokenizer = AutoTokenizer.from_pretrained(load_config("arithmetic").model.name)
    token_texts = tokenizer.batch_decode([[token_id] for token_id in range(len(tokenizer))])
    dataset = WideDataset(token_texts, split, DATA_SEED)
    names = [name for name, size in _SET_SIZES.items() for _ in range(size)]
    for index, name in enumerate(names):
        rng = KeyedRng(split, "sizes", index)
        source_count = 1 + rng.draw_integer(8)
        observation_count = 1 + rng.draw_integer(10)
        relay_count = 0
        if name != "no relays":
            max_report_count = 32 if name == "relays" else 12
            relay_count = 1 + rng.draw_integer(max_report_count - observation_count)
        counts = observation_count, relay_count
        yield name, dataset.draw_transcript(index, source_count, counts, name == "free wording")


def main() -> None:
    """Print the errors of one adapter by set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    parser.add_argument("--split", default="test", choices=["validation", "test"])
    parser.add_argument("--out", type=Path, help="a CSV file for each transcript's scores")
    arguments = parser.parse_args()
    names, transcripts = zip(*draw_sets(arguments.split), strict=True)
    scores = score_transcripts(load_scorer(adapter=arguments.adapter), transcripts)
    table = pd.DataFrame(
        {
            "set": names,
            "log_odds": [score.log_odds for score in scores],
            "exact_log_odds": list(map(exact_log_odds, transcripts)),
            "prior_log_odds": [logit(transcript.context.prior) for transcript in transcripts],
            "outside_training": [score.outside_training for score in scores],
        }
    )
    if arguments.out:
        table.round(4).to_csv(arguments.out, index=False)
    for name, rows in table.groupby("set", sort=False):
        errors = (rows["log_odds"] - rows["exact_log_odds"]).abs()
        prior_errors = rows["prior_log_odds"] - rows["exact_log_odds"]
        print(
            f"{name}: RMSE {np.sqrt(np.mean(errors**2)):.3f}, median {errors.median():.3f}, "
            f"{(errors > 1).mean():.1%} above 1, {rows['outside_training'].mean():.1%} outside "
            f"the ranges; the prior alone has RMSE {np.sqrt(np.mean(prior_errors**2)):.3f}"
        )


if __name__ == "__main__":
    main()
