import json
import math
from pathlib import Path

import pytest

from tests.tiny_models import compute_reference_scores, render_prompts


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_audit_prints_the_closed_form_log_odds(relayloop, example):
    Path("case.json").write_text(json.dumps(example))
    process = relayloop("audit", "case.json", "case.json", "--json", "--model", "naive")
    first, second = parse_json_lines(process.stdout)
    prior = math.log(0.65 / 0.35)
    ava_weight = math.log(3)
    scanner_weight = math.log(0.55 / 0.45)
    assert first == second
    assert first["distinct_observations"] == 2
    assert first["exact_log_odds"] == pytest.approx(prior + ava_weight - scanner_weight)
    assert first["naive_log_odds"] == first["model_log_odds"]
    assert first["model_log_odds"] == pytest.approx(prior + 3 * ava_weight - scanner_weight)
    assert "0.820" in relayloop("audit", "case.json").stdout


def test_score_preserves_each_line_and_warns_only_of_a_reduced_precision(relayloop, tiny):
    texts = [*render_prompts()[:3], "Two\u2028lines, 100% {free} text"]
    lines = [{"id": index, "prompt": text} for index, text in enumerate(texts)]
    content = "\n\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    Path("in.jsonl").write_text(content, encoding="utf-8-sig", newline="\r\n")
    float32_process = relayloop("score", "in.jsonl", "--model", tiny())
    scored_lines = parse_json_lines(float32_process.stdout)
    log_odds = [line.pop("log_odds") for line in scored_lines]
    assert log_odds == pytest.approx(compute_reference_scores(tiny(), texts), abs=1e-4)
    assert scored_lines == lines
    assert "moved scores" not in float32_process.stderr

    bfloat16_process = relayloop("score", "in.jsonl", "--model", tiny(), "--dtype", "bfloat16")
    assert "moved scores" in bfloat16_process.stderr


def test_score_accepts_the_output_of_bench_families(relayloop):
    Path("in.jsonl").write_text(relayloop("bench", "families", "template", "--count", 3).stdout)
    scored_lines = parse_json_lines(relayloop("score", "in.jsonl", "--model", "exact").stdout)
    assert len(scored_lines) == 42
    assert all(line["log_odds"] == line["exact_log_odds"] for line in scored_lines)
