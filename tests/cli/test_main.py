import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["run", "dmeo"], "did you mean 'demo'"),
        (
            ["run", "demo", "--set", "trust.initial=2"],
            "trust.initial: should be less than or equal to 1",
        ),
        (["run", "demo", "--set", "rounds"], "KEY=VALUE"),
        (["run", "demo", "--set", "models.base.name=no such model"], "cannot fetch the model"),
        (["run", "demo", "--set", "model=exact", "--out", "bad.jsonl"], "choose another --out"),
        (["check", "bad.jsonl"], "bad.jsonl: not valid TOML"),
        (["audit", "absent.json"], "absent.json: cannot be read"),
        (
            ["score", "bad.jsonl", "--model", "exact"],
            "bad.jsonl: line 2: prompt: this key is required",
        ),
        (["train", "cpu", "--set", "objective=lqte"], "did you mean 'lqet'"),
        (["bench", "families", "tain"], "did you mean 'train'"),
        (["bench", "compare", ".", "."], "not a results directory"),
    ],
)
def test_bad_input_exits_with_status_2_and_one_message(relayloop, arguments, expected_message):
    Path("bad.jsonl").write_text('{"prompt": "a"}\n{"text": "b"}')
    process = relayloop(*arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert expected_message in process.stderr


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["--help"], {"numpy", "pydantic", "networkx"}),
        (["list"], {"torch", "transformers", "mesa"}),
        (["run", "demo", "--set", 'model=["exact", "naive"]'], {"torch", "transformers"}),
        (
            ["audit", "case.json", "--model", "naive"],
            {"torch", "transformers", "matplotlib", "scipy"},
        ),
    ],
)
def test_slow_libraries_are_imported_only_when_needed(example, arguments, forbidden_modules):
    Path("case.json").write_text(json.dumps(example))
    script = Path(sys.executable).with_name("relayloop")
    command = [sys.executable, "-X", "importtime", script, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & forbidden_modules
