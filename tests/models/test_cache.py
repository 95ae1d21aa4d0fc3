import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from relayloop.common.errors import BackendUnavailableError
from relayloop.models import cached_scores, clear_cache, get_cache_path, load_scorer, score_prompts
from relayloop.models.cache import ScoreCache
from relayloop.models.language_model import GenerationRequest, LabelLogitRequest
from tests.tiny_models import compute_reference_scores, render_prompts

PROMPTS = render_prompts()[:3]
WRITER_PROGRAM = """
import sys
from relayloop.models.cache import ScoreCache

cache = ScoreCache("m", 0)
for index in range(100):
    keys = cache.compute_keys(str(index), [b"shared", sys.argv[1].encode()])
    answers = dict.fromkeys(keys, index / 3)
    cache.write_answers(answers)
    assert cache.read_answers(keys) == answers
"""


def count_computed_tokens(model, **options):
    scorer = load_scorer(model, **options)
    score_prompts(scorer, PROMPTS)
    return scorer.model.engine.computed_token_count


def test_a_cache_hit_requires_the_same_model_precision_and_labels(tiny):
    assert count_computed_tokens(tiny()) > 0
    assert count_computed_tokens(tiny()) == 0
    assert count_computed_tokens(tiny(), cache=False) > 0
    assert count_computed_tokens(tiny(), dtype="bfloat16") > 0
    assert count_computed_tokens(tiny(), labels=("Yes", "No")) > 0
    assert count_computed_tokens(tiny("other-llama")) > 0
    cached = score_prompts(load_scorer(tiny()), PROMPTS)
    assert cached == pytest.approx(compute_reference_scores(tiny(), PROMPTS), abs=1e-4)


# The expected values are from release 0.3.2: `repr(Choose(...))` or `repr(Write(...))`, and the
# database key that its `ScoreCache` derives from that text.
@pytest.mark.parametrize(
    ("model_request", "expected_text", "expected_key"),
    [
        (
            LabelLogitRequest(("YES", "NO")),
            "Choose(labels=('YES', 'NO'))",
            "2694cd417ac9befa4f6f2d968f0b6f4d4065f3e6b3fea697dba140467de130b5",
        ),
        (
            LabelLogitRequest(("A", "B")),
            "Choose(labels=('A', 'B'))",
            "ad4010c58f17bd9371d8d4eba8f725e3b6f9f8b35545ea067e7b3bef825b4e48",
        ),
        (
            GenerationRequest(20),
            "Write(tokens=20)",
            "dc53a2eb800dd87d4c5c7719ffc85d2102dabac4dade000ac4d571373c92b329",
        ),
    ],
    ids=["yes-no", "choice", "generation"],
)
def test_cache_keys_equal_those_of_the_released_code(model_request, expected_text, expected_key):
    assert model_request.cache_key == expected_text
    [key] = ScoreCache("m", ["weights", None]).compute_keys(model_request.cache_key, [b"prompt"])
    assert key.hex() == expected_key


def test_weights_that_are_overwritten_in_place_give_no_stale_score(tiny):
    weights_path = shutil.copytree(tiny(), Path("model")) / "model.safetensors"
    scorer = load_scorer("model")
    original_stat = weights_path.stat()
    score_prompts(scorer, PROMPTS)
    weights_path.write_bytes((tiny("other-llama") / weights_path.name).read_bytes())
    os.utime(weights_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    with pytest.raises(BackendUnavailableError, match="changed while in use"):
        score_prompts(scorer, ["Another prompt"])
    scores = score_prompts(load_scorer("model"), PROMPTS)
    assert scores == pytest.approx(compute_reference_scores(tiny("other-llama"), PROMPTS), abs=1e-4)


def test_the_cache_of_an_earlier_release_is_not_read_and_can_be_cleared():
    cache = ScoreCache("m", 0)
    cache.write_answers({b"key": 1.0})
    old_path = get_cache_path().rename(get_cache_path().with_name("scores-1.sqlite"))
    assert cache.read_answers([b"key"]) == {}
    clear_cache()
    assert list(old_path.parent.iterdir()) == []


def test_processes_can_write_concurrently():
    command = [sys.executable, "-Werror", "-c", WRITER_PROGRAM]
    writers = [subprocess.Popen([*command, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert cached_scores() == {"m": 400}


def test_a_corrupt_cache_only_warns_and_the_cache_command_clears_it(tiny, relayloop):
    get_cache_path().write_bytes(b"not a database" * 100)
    with pytest.warns(UserWarning, match="without the score cache"):
        assert count_computed_tokens(tiny()) > 0
    assert relayloop("cache").returncode == 1
    assert ": 0 scores" in relayloop("cache", "--clear").stdout
    score_prompts(load_scorer(tiny()), PROMPTS)
    assert f"3  {tiny()}" in relayloop("cache").stdout
