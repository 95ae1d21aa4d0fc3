import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from relayloop.bench import InputError
from relayloop.models import load_scorer
from relayloop.models.local.weights import compute_fingerprint
from tests.tiny_models import load_reference_model

BITSANDBYTES_PROGRAM = """
import kernels
kernels.get_kernel = lambda *args, **kwargs: print("downloaded")
from relayloop.models.local.nf4 import import_bitsandbytes
print(import_bitsandbytes())
import kernels
"""


@pytest.fixture
def model_directory(tiny):
    return shutil.copytree(tiny(), Path("model"))


def test_the_fingerprint_depends_on_the_weights_and_not_on_their_storage(tiny):
    load_reference_model(tiny()).bfloat16().save_pretrained("sharded", max_shard_size="100KB")
    fingerprint = compute_fingerprint(tiny())
    assert compute_fingerprint(Path("sharded")) == fingerprint
    assert compute_fingerprint(tiny("other-llama")) != fingerprint


def test_pickles_are_never_loaded(model_directory):
    weights_path = model_directory / "model.safetensors"
    torch.save(load_file(weights_path), model_directory / "pytorch_model.bin")
    weights_path.unlink()
    with pytest.raises(InputError, match="pickles are never loaded"):
        load_scorer("model")


def test_custom_model_code_is_never_executed(model_directory):
    (model_directory / "custom.py").write_text("open('executed', 'w')")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (model_directory / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="cannot load the model"):
        load_scorer("model")
    assert not Path("executed").exists()


def test_missing_weights_are_rejected_and_not_initialized_randomly(model_directory):
    weights_path = model_directory / "model.safetensors"
    weights = {key: value for key, value in load_file(weights_path).items() if "lm_head" not in key}
    save_file(weights, weights_path)
    with pytest.raises(InputError, match="lack weights"):
        load_scorer("model")


def test_importing_bitsandbytes_downloads_no_kernel():
    command = [sys.executable, "-c", BITSANDBYTES_PROGRAM]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "True\n")
