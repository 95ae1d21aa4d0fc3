"""The labelled data for lineage inference, each set divided into a tuning and a held-out split."""

import csv
import json
import random
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from relayloop.bench.lineage import Post

Split = Literal["tuning", "held-out"]

_CASES_PATH = Path(__file__).with_name("lineage_cases.csv")
_TUNING_STORIES = ("arson", "scam")
_TUNING_INSTANCES_PER_CELL = 8
_HELD_OUT_INSTANCES_PER_CELL = 30


@dataclass(frozen=True)
class Example:
    """The posts of one file, and each one's true kind, parents and stance."""

    name: str
    question: str | None
    posts: list[Post]
    kinds: list[str]
    parent_ids: list[set[str]]
    stances: list[bool | None]


def load_cases(split: Split) -> list[Example]:
    """Return the model-written, model-labelled cases of `split`."""
    with _CASES_PATH.open(encoding="utf-8", newline="") as file:
        split_rows = [row for row in csv.DictReader(file) if row["split"] == split]
    examples = []
    for name, group in groupby(split_rows, key=lambda row: row["case"]):
        rows = list(group)
        examples.append(
            Example(
                name,
                rows[0]["question"],
                [Post(row["id"], row["author"], row["text"]) for row in rows],
                [row["kind"] for row in rows],
                [set(row["cites"].split()) for row in rows],
                [{"yes": True, "no": False}.get(row["stance"]) for row in rows],
            )
        )
    return examples


def load_stories(path: Path, split: Split, order_count: int) -> list[Example]:
    """Return each story of Kreiss et al. (2019) in `order_count` random orders, parents first."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter=";"))
    examples = []
    for story in sorted({row["story_title"].split("_")[0] for row in rows}):
        if (story in _TUNING_STORIES) == (split == "tuning"):
            story_rows = [row for row in rows if row["story_title"].startswith(story)]
            examples += [_shuffle_story(story, story_rows, seed) for seed in range(order_count)]
    return examples


def _shuffle_story(story: str, rows: list[dict[str, str]], seed: int) -> Example:
    rng = random.Random(seed)
    children = {}
    for row in rows:
        generation = int(row["generation"])
        parent_key = (row["story_title"], row["chain"] if generation > 1 else "0", generation - 1)
        children.setdefault(parent_key if generation else None, []).append(row)
    available = [(row, set()) for row in children[None]]
    texts, parent_ids = [], []
    while available:
        row, parents = available.pop(rng.randrange(len(available)))
        key = (row["story_title"], row["chain"], int(row["generation"]))
        available += [(child, {str(len(texts))}) for child in children.get(key, [])]
        texts.append(row["reproduction"])
        parent_ids.append(parents)
    return _build_example(story, texts, parent_ids)


def load_model_reports(path: Path, split: Split) -> list[Example]:
    """Return shuffled instances of Bara (2026). All earlier reports of one root count as parents.

    A text is the report's value and its rationale. The splits share no world.
    """
    instances = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    examples = []
    instances.sort(key=lambda instance: (instance["cell"]["k"], instance["world_id"]))
    for _, group in groupby(instances, key=lambda instance: instance["cell"]["k"]):
        cell = list(group)
        if split == "tuning":
            cell = cell[:_TUNING_INSTANCES_PER_CELL]
        else:
            cell = cell[-_HELD_OUT_INSTANCES_PER_CELL:]
        for instance in cell:
            reports = instance["reports"]
            random.Random(instance["instance_id"]).shuffle(reports)
            texts = [f"{report['value']}. {report['rationale']}" for report in reports]
            roots = [report["root"] for report in reports]
            parent_ids = [
                {str(earlier) for earlier in range(index) if roots[earlier] == root}
                for index, root in enumerate(roots)
            ]
            examples.append(_build_example(instance["instance_id"], texts, parent_ids))
    return examples


def _build_example(name: str, texts: list[str], parent_ids: list[set[str]]) -> Example:
    posts = [Post(str(index), f"writer{index:03}", text) for index, text in enumerate(texts)]
    kinds = ["relay" if parents else "observation" for parents in parent_ids]
    return Example(name, None, posts, kinds, parent_ids, [None] * len(posts))
