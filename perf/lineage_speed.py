"""Time `relayloop audit --infer` on generated posts: `python -m perf.lineage_speed`."""

import csv
import random
import tempfile
from itertools import accumulate
from pathlib import Path
from string import ascii_lowercase

import typer

from perf.commands import get_child_cpu_seconds
from perf.lineage_data import load_cases
from perf.timing import measure_command

_VOCABULARY_SIZE = 50_000
_ADDED_WORD_COUNT = 12
_RELAY_SHARE = 0.8
_KEPT_WORD_SHARE = 0.8


def write_posts(path: Path, post_count: int, *, has_rare_words: bool) -> None:
    """Write distinct posts of about 30 words. Most retell a random earlier one.

    With `has_rare_words`, 50,000 random strings extend the vocabulary of the tuning cases.
    """
    seed_texts = [post.text.split() for case in load_cases("tuning") for post in case.posts]
    vocabulary = list(dict.fromkeys(word for words in seed_texts for word in words))
    if has_rare_words:
        rng = random.Random(0)
        vocabulary += ["".join(rng.choices(ascii_lowercase, k=7)) for _ in range(_VOCABULARY_SIZE)]
    rng = random.Random(0)
    zipf_weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    texts: list[list[str]] = []
    for _ in range(post_count):
        added_words = rng.choices(vocabulary, cum_weights=zipf_weights, k=_ADDED_WORD_COUNT)
        if texts and rng.random() < _RELAY_SHARE:
            kept_words = [word for word in rng.choice(texts) if rng.random() < _KEPT_WORD_SHARE]
            texts.append(kept_words + added_words[: _ADDED_WORD_COUNT // 2])
        else:
            texts.append(rng.choice(seed_texts) + added_words)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["author", "text"])
        writer.writerows((f"user{rng.randrange(post_count)}", " ".join(text)) for text in texts)


def _time_audit(post_count: int, *options: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "posts.csv")
        write_posts(path, post_count, has_rare_words="--lineage-only" in options)
        start = get_child_cpu_seconds()
        seconds, peak_gib = measure_command("audit", path, "--infer", f"--out={path}.out", *options)
        cpu_seconds = get_child_cpu_seconds() - start
    print(f"{post_count:,} posts: {seconds:.0f} s, {cpu_seconds:.0f} CPU s, {peak_gib:.2f} GiB")


def main(posts: int = 1000, lineage_only_posts: int = 100_000) -> None:
    """Audit `posts` posts with the default models, and `lineage_only_posts` without. 0 skips."""
    if posts:
        _time_audit(posts, "--question=Is the footbridge damaged?", "--prior=0.5")
    if lineage_only_posts:
        _time_audit(lineage_only_posts, "--lineage-only")


if __name__ == "__main__":
    typer.run(main)
