"""Load a causal language model and its tokenizer, without unpickling or running remote code."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from safetensors import safe_open

from relayloop.common.errors import InputError, prefix_errors, summarize_error
from relayloop.common.input_files import parse_json, read_text
from relayloop.models.adapters.card import CONFIG_FILE
from relayloop.models.hub import ModelFiles, fetch_files, is_adapter_file, list_weight_files
from relayloop.models.local.context import get_context_length
from relayloop.models.local.nf4 import create_nf4_config, disable_weight_repacking

_FINGERPRINT_SAMPLE_SIZE = 4096  # elements of each tensor; stored cards depend on this value


@dataclass(frozen=True)
class Backbone:
    """A base model with frozen weights, and its tokenizer."""

    name: str
    files: ModelFiles
    fingerprint: str
    """The result of `compute_fingerprint`."""
    model: Any
    tokenizer: Any

    @property
    def revision(self) -> str | None:
        """The hub commit. None for a user's directory."""
        return self.files.revision

    @property
    def context_length(self) -> int | None:
        """The maximum number of tokens in a prompt, or None if the model has no limit."""
        return get_context_length(self.model.config.to_dict())


def choose_device(name: str) -> torch.device:
    """Return the device `name`, where `auto` selects CUDA, else MPS, else the CPU.

    Raises
    ------
    InputError
        If the device is not available.
    """
    availability = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(device_type for device_type in availability if availability[device_type])
    device = torch.device(name)
    is_missing_gpu = device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()
    if is_missing_gpu or not availability.get(device.type, True):
        raise InputError(f"the device {name!r} is not available here; use 'auto' or 'cpu'")
    if name == "cuda":
        return torch.device(name, torch.cuda.current_device())
    return device


def select_gpu(worker_index: int) -> None:
    """Set the current CUDA device, if there is any, by round robin over `worker_index`."""
    if torch.cuda.is_available():
        torch.cuda.set_device(worker_index % torch.cuda.device_count())


def load_backbone(
    name: str, revision: str | None, dtype: str, device: str, *, skip_adapter: bool = False
) -> Backbone:
    """Load a base model and its tokenizer.

    Parameters
    ----------
    name
        A hub id or a directory.
    revision
        A branch, tag or commit on the hub. None selects the default branch.
    dtype
        "float32", "float16", "bfloat16" or "nf4".
    device
        A name that `choose_device` accepts.
    skip_adapter
        Whether the model's files may include an adapter, which the caller then attaches.

    Returns
    -------
    Backbone
        The model, with gradients disabled.

    Raises
    ------
    InputError
        If the device is not available, or the files are missing, corrupt, quantised other than as
        `dtype`, or include an adapter without `skip_adapter`.
    """
    torch_device = choose_device(device)
    files = fetch_files("model", name, revision)
    if not list_weight_files(files.directory):
        raise InputError(f"the model {name!r} has no safetensors weights; pickles are never loaded")
    if not skip_adapter and (files.directory / CONFIG_FILE).is_file():
        raise InputError(
            f"the model {name!r} holds an adapter ({CONFIG_FILE}); set `name` to a copy without "
            "the adapter's files"
        )
    options = {"quantization_config": create_nf4_config(torch.bfloat16)} if dtype == "nf4" else {}
    torch_dtype = torch.bfloat16 if dtype == "nf4" else getattr(torch, dtype)
    with translate_load_errors(f"the model {name!r}"), _hide_adapter(files.directory) as directory:
        model = _load_model(directory, dtype=torch_dtype, device_map=torch_device, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            files.directory, trust_remote_code=False
        )
    disable_weight_repacking(model)
    model.requires_grad_(requires_grad=False)
    return Backbone(name, files, compute_fingerprint(files.directory), model, tokenizer)


def is_stored_as_nf4(directory: Path) -> bool:
    """Return whether the model in `directory` was saved with bitsandbytes' NF4 weights."""
    path = directory / "config.json"
    if not path.is_file():
        return False
    with prefix_errors(path):
        config = parse_json(read_text(path))
    match config:
        case {"quantization_config": {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}}:
            return True
    return False


@contextmanager
def _hide_adapter(directory: Path) -> Iterator[Path]:
    """Yield a directory with the files of `directory`, other than an adapter's.

    transformers would attach that adapter unchecked, and has no option to skip it.
    """
    if not (directory / CONFIG_FILE).is_file():
        yield directory
        return
    with TemporaryDirectory() as link_directory:
        for path in directory.iterdir():
            if not is_adapter_file(path):
                Path(link_directory, path.name).symlink_to(path.absolute())
        yield Path(link_directory)


def _load_model(directory: Path, **options: Any) -> Any:
    """Load the complete checkpoint in `directory`, with transformers' `options`."""
    config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
    if "quantization_config" in options and is_stored_as_nf4(directory):
        del options["quantization_config"]  # the checkpoint's own applies
    elif getattr(config, "quantization_config", None):
        raise InputError(
            "its weights are already quantised; set `name` to the original model, and set `dtype`"
        )
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # sdpa has no soft cap
    auto_class: Any = transformers.AutoModelForCausalLM
    model, loading_info = auto_class.from_pretrained(
        directory,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        **options,
    )
    missing_keys = loading_info["missing_keys"]
    if missing_keys:
        raise InputError(
            f"its files lack weights, such as {min(missing_keys)}, that would be initialised "
            "randomly"
        )
    return model


@contextmanager
def translate_load_errors(subject: str) -> Iterator[None]:
    """Convert any exception in the block to an `InputError` that says "cannot load `subject`".

    The warnings and progress bars of transformers are disabled within the block.
    """
    logging = transformers.logging
    original_verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # a corrupt file may raise almost any type
        raise InputError(f"cannot load {subject}: {summarize_error(error)}") from error
    finally:
        logging.set_verbosity(original_verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


def compute_fingerprint(directory: Path) -> str:
    """Return a hash of the first elements of every tensor in `directory`.

    It does not depend on file or tensor names. Values are rounded to bfloat16, so saving the same
    weights in float32 preserves it.
    """
    samples = set()
    for path in list_weight_files(directory):
        with translate_load_errors(str(path)), safe_open(path, "pt") as tensors:
            for key in tensors.keys():  # noqa: SIM118 (not a dict)
                sample = tensors.get_tensor(key).flatten()[:_FINGERPRINT_SAMPLE_SIZE]
                samples.add(sample.bfloat16().view(torch.int16).numpy().tobytes())
    return hashlib.sha256(b"".join(sorted(samples))).hexdigest()
