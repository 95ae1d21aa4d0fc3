"""A causal language model that runs in this process."""

import json
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

import torch

from relayloop.bench.families.splits import draw_families
from relayloop.bench.prompts.render import render
from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.bench.scorer import Failure, check_scores
from relayloop.common.errors import InputError
from relayloop.common.progress import ProgressCallback
from relayloop.common.resources import get_available_memory_bytes
from relayloop.models.cache import Answer, ScoreCache
from relayloop.models.engine.engine import Engine
from relayloop.models.engine.tree import Tokens
from relayloop.models.language_model import (
    CachedLanguageModel,
    LabelLogitRequest,
    Request,
    SamplingRequest,
)
from relayloop.models.local.loaded_model import LoadedModel, load_models, resolve_precision
from relayloop.models.local.memory import release_memory
from relayloop.models.local.next_token import predict_next_token
from relayloop.models.local.weights import is_stored_as_nf4
from relayloop.models.next_token import TokenProbabilities
from relayloop.models.readouts.answer import AnswerReadout
from relayloop.models.spec import ModelSpec

_CUDA_MEMORY_DIVISOR = 8  # the default KV cache takes an eighth of a CUDA device's memory
_SHORT_REPLY_TOKEN_LIMIT = 20
_PRECISION_NOISE_FAMILY_COUNT = 2
_FLOAT32_COPY_BYTES_PER_PARAMETER = 6  # 4 for the weight, and a margin for loading it
_FLOAT32_COPY_KV_CACHE_MIB = 256
_FLOAT32_COPY_ACTIVATION_MIB = 256
_HOST_MEMORY_DIVISOR = 2  # elsewhere, it takes at most half of the available memory


class LocalModel(CachedLanguageModel[Tokens]):
    """A loaded model behind its `engine`. `cache` enables the score cache on disk."""

    def __init__(self, loaded: LoadedModel, engine: Engine, cache: bool) -> None:
        super().__init__(_create_disk_cache(loaded) if cache else None)
        self._loaded = loaded
        self.chat = loaded.chat
        self.labels = loaded.chat.labels
        self.training_ranges = loaded.card.ranges if loaded.card else None
        self.engine = engine

    def clear_memory_cache(self) -> None:
        """Discard the answers that are cached in memory, and the engine's prefix cache."""
        super().clear_memory_cache()
        self.engine.clear_prefix_cache()

    def describe(self) -> dict[str, Any]:
        """Return the fields of this model's `LanguageModelDescription`, for the manifest."""
        return {
            "kind": "transformers",
            **self._loaded.description,
            "labels": list(self.labels),
            "prompt_format": PROMPT_FORMAT,
            "packed": self.engine.packing.max_prompt_length > 0,
            "precision_noise": self.precision_noise,
        }

    def choose_reply_token_limit(self) -> int:
        """Return a short limit unless the model reasons first, since generation is slow."""
        prompts = AnswerReadout.build_probe_prompts(self.labels)
        if self._loaded.card or self.measure_next_token(prompts, self.labels).is_answer:
            return _SHORT_REPLY_TOKEN_LIMIT
        return super().choose_reply_token_limit()

    @cached_property
    def precision_noise(self) -> dict[str, Any] | None:
        """The absolute difference from a float32 copy's scores, on validation prompts.

        None for a float32 model. The copy's scores are cached, so it is loaded only once.
        """
        if self._loaded.description["precision"] == "float32":
            return None
        if is_stored_as_nf4(self._loaded.files.directory):
            return {"not_measured": "the model's files hold only quantised weights"}
        families = draw_families("validation", _PRECISION_NOISE_FAMILY_COUNT)
        prompts = [render(view) for family in families for view in family.views().values()]
        scores = check_scores(self.score_labels(prompts, self.labels))
        references = self._get_float32_scores(prompts)
        if references is None:
            required_gib = _estimate_float32_copy_bytes(self._loaded) / 2**30
            return {"not_measured": f"a float32 copy needs {required_gib:.1f} GiB of free memory"}
        differences = [
            abs(score.log_odds - reference)
            for score, reference in zip(scores, references, strict=True)
        ]
        return {"mean": fmean(differences), "max": max(differences), "prompts": len(differences)}

    def _get_float32_scores(self, prompts: Sequence[str]) -> list[float] | None:
        """Return a float32 copy's scores, or None if they are not cached and no copy fits."""
        cache = self._disk_cache
        if cache:
            contents = b"".join(map(bytes, self.chat.encode_prompts(prompts)))
            [key] = cache.compute_keys(f"Float32Scores(labels={self.labels!r})", [contents])
            if stored := cache.read_answers([key]):
                return list(json.loads(str(stored[key])))
        device = _choose_float32_copy_device(self._loaded)
        if device is None:
            return None
        scores = self._score_float32_copy(prompts, device)
        release_memory()
        if cache:
            cache.write_answers({key: json.dumps(scores)})
        return scores

    def _score_float32_copy(self, prompts: Sequence[str], device: str) -> list[float]:
        spec = self._loaded.spec.model_copy(
            update={"dtype": "float32", "device": device, "memory_mib": _FLOAT32_COPY_KV_CACHE_MIB}
        )
        [model] = load_local_models([spec], cache=False)
        return [score.log_odds for score in check_scores(model.score_labels(prompts, model.labels))]

    def _encode_prompts(self, prompts: Sequence[str]) -> list[Tokens | Failure]:
        return self.chat.try_encode_prompts(prompts)

    def _predict_next_token(self, prompt: str, labels: tuple[str, str]) -> TokenProbabilities:
        return predict_next_token(self.engine.model, self.chat, prompt, labels)

    def _compute_answers(
        self, prompts: Sequence[Tokens], request: Request, progress: ProgressCallback
    ) -> Sequence[Answer | Failure]:
        answers: Sequence[Answer | Failure]
        if isinstance(request, LabelLogitRequest):
            label_ids = self.chat.get_label_ids(request.labels)
            answers = self.engine.score_prompts(prompts, progress, label_ids)
        else:
            stop_ids = self._loaded.stop_ids
            max_tokens = self.chat.limit_reply_length(prompts, request.max_tokens)
            continuations = self.engine.generate_tokens(prompts, max_tokens, stop_ids)
            answers = [self.chat.decode_reply(tokens, stop_ids) for tokens in continuations]
        self._loaded.files.check_unchanged()
        return answers

    def _sample_answers(
        self, prompts: Sequence[Tokens], seeds: Sequence[int], request: SamplingRequest
    ) -> list[str | Failure]:
        max_tokens = request.max_tokens
        stop_ids = self._loaded.stop_ids
        too_long = Failure(
            f"a prompt leaves fewer than max_tokens={max_tokens:,} tokens of the model's context"
        )
        answers: list[str | Failure] = [too_long] * len(prompts)
        indices = [
            index
            for index, tokens in enumerate(prompts)
            if self.chat.limit_reply_length([tokens], max_tokens) == max_tokens
        ]
        continuations = self.engine.sample_tokens(
            [prompts[index] for index in indices],
            [seeds[index] for index in indices],
            max_tokens,
            stop_ids,
            request.temperature,
        )
        for index, tokens in zip(indices, continuations, strict=True):
            answers[index] = self.chat.decode_text(
                tokens[:-1] if tokens[-1] in stop_ids else tokens
            )
        self._loaded.files.check_unchanged()
        return answers


def load_local_models(specs: Sequence[ModelSpec], cache: bool) -> list[LocalModel]:
    """Load models as in `load_models`, each in the fastest form that matches its reference.

    Parameters
    ----------
    specs
        Resolved specs with the same name, revision, precision and device.
    cache
        Whether the models use the score cache on disk.

    Returns
    -------
    list of LocalModel
        One for each of `specs`.

    Raises
    ------
    InputError
        If a model cannot be loaded, or does not reproduce its reference even unoptimised.
    """
    optimized_models = [_try_optimized_model(loaded, cache) for loaded in load_models(specs)]
    return [
        model or _load_fallback_model(spec, cache)
        for spec, model in zip(specs, optimized_models, strict=True)
    ]


def _try_optimized_model(loaded: LoadedModel, cache: bool) -> LocalModel | None:
    try:
        return LocalModel(loaded, _create_checked_engine(loaded), cache)
    except MemoryError:
        raise
    except Exception:  # an optimisation that does not apply may raise any type
        return None


def _load_fallback_model(spec: ModelSpec, cache: bool) -> LocalModel:
    """Load `spec` in float32 if its default float16 may have overflowed, or else unoptimised."""
    release_memory()  # of the optimised model
    if spec.dtype is None and resolve_precision(spec) == "float16":
        return load_local_models([spec.model_copy(update={"dtype": "float32"})], cache)[0]
    [loaded] = load_models([spec], optimize=False)
    return LocalModel(loaded, _create_checked_engine(loaded), cache)


def _create_checked_engine(loaded: LoadedModel) -> Engine:
    """Return an engine that reproduces the reference of `loaded`, with packing if possible."""
    # aLoRA is activated once in a sequence, by tokens that the reference prompt may lack.
    is_alora = bool(loaded.adapter_config and loaded.adapter_config.alora_invocation_tokens)
    for allow_packing in [False] if is_alora else [True, False]:
        memory_mib = _choose_kv_cache_mib(loaded)
        engine = Engine(
            loaded.model, loaded.chat.label_ids, memory_mib, allow_packing=allow_packing
        )
        if loaded.reference.matches_engine(engine):
            engine.clear_prefix_cache()
            engine.computed_token_count = 0
            return engine
    raise InputError(
        f"{_format_model_name(loaded)} gives different logits each time that it scores the same "
        "prompt; use another model or adapter"
    )


def _choose_float32_copy_device(loaded: LoadedModel) -> str | None:
    """Return the CUDA device of `loaded` if a float32 copy fits there, else the CPU, else None."""
    required_bytes = _estimate_float32_copy_bytes(loaded)
    device = loaded.model.device
    if device.type == "cuda" and required_bytes <= torch.cuda.mem_get_info(device)[0]:
        return str(device)
    return "cpu" if required_bytes <= get_available_memory_bytes() else None


def _estimate_float32_copy_bytes(loaded: LoadedModel) -> int:
    """Return a bound on the memory that loading and running `loaded` in float32 takes."""
    weight_bytes = _FLOAT32_COPY_BYTES_PER_PARAMETER * loaded.base_parameter_count
    if loaded.adapter_config and not loaded.adapter_config.has_standard_initialization:
        weight_bytes *= 2  # such an adapter is first loaded into a copy of the base
    return weight_bytes + (_FLOAT32_COPY_KV_CACHE_MIB + _FLOAT32_COPY_ACTIVATION_MIB) * 2**20


def _format_model_name(loaded: LoadedModel) -> str:
    return " + ".join(filter(None, [loaded.spec.name, loaded.spec.adapter]))


def _create_disk_cache(loaded: LoadedModel) -> ScoreCache:
    return ScoreCache(_format_model_name(loaded), loaded.compute_cache_identity())


def _choose_kv_cache_mib(loaded: LoadedModel) -> int:
    """Return the spec's `memory_mib`, or else a default that suits the device's memory."""
    spec = loaded.spec
    device = loaded.model.device
    if "memory_mib" in spec.model_fields_set:
        return spec.memory_mib
    if device.type != "cuda":
        available_mib = get_available_memory_bytes() // 2**20
        return min(spec.memory_mib, available_mib // _HOST_MEMORY_DIVISOR)
    device_mib: int = torch.cuda.get_device_properties(device).total_memory // 2**20
    return max(spec.memory_mib, device_mib // _CUDA_MEMORY_DIVISOR)
