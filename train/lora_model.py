"""A base model with a trainable LoRA adapter, and its losses and gradients on samples."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import render
from relayloop.common.errors import prefix_errors
from relayloop.models.adapters.lora import fuse_lora, peft
from relayloop.models.engine.engine import Engine
from relayloop.models.engine.linear import has_bfloat16
from relayloop.models.engine.tree import Tokens
from relayloop.models.local.chat import ChatTokenizer
from relayloop.models.local.memory import is_out_of_memory
from relayloop.models.local.weights import choose_device, load_backbone
from relayloop.train.config import Config, ModelConfig
from relayloop.train.loss import Losses, compute_losses
from relayloop.train.objectives import Objective, SampleT
from relayloop.train.seeding import seed_torch

_SCORING_BATCH_SIZE = 14  # the views of one family
_GPU_MICRO_BATCH_SIZE = 16
_SMALL_MODEL_PARAMETER_LIMIT = 200e6


def resolve_training_precision(model_config: ModelConfig) -> str:
    """Return `model_config.dtype`, with float32 for bfloat16 on a CPU that lacks its instructions.

    Such a CPU is about nine times as fast in float32.
    """
    emulates_bfloat16 = choose_device(model_config.device).type == "cpu" and not has_bfloat16()
    if emulates_bfloat16 and model_config.dtype == "bfloat16":
        return "float32"
    return model_config.dtype


def _choose_micro_batch_size(model: Any) -> int:
    if model.device.type == "cuda":
        return _GPU_MICRO_BATCH_SIZE
    # One family saturates a CPU unless the model is small, and then a second costs little memory.
    return 2 if model.num_parameters() < _SMALL_MODEL_PARAMETER_LIMIT else 1


class LoraModel:
    """The base model of `config`, with a newly initialised adapter on its linear layers.

    Attributes
    ----------
    weights
        The adapter's trainable tensors, by name.
    micro_batch_size
        The number of samples in one forward and backward pass.
    uses_checkpointing
        Whether the backward pass recomputes each layer's activations. It does on a CUDA device.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        base = config.model
        precision = resolve_training_precision(base)
        self._uses_mixed_precision = precision != "float32"
        self.backbone = load_backbone(base.name, base.revision, precision, base.device)
        self.chat_tokenizer = ChatTokenizer(
            self.backbone.tokenizer, self.backbone.context_length, base.labels
        )
        peft_config = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=config.lora.rank,
            lora_alpha=config.lora.alpha,
            lora_dropout=config.lora.dropout,
            target_modules="all-linear",
        )
        seed_torch(config.seed, "initial weights")
        self.peft_model: Any = peft.get_peft_model(self.backbone.model, peft_config).eval()
        fuse_lora(self.peft_model)
        self.weights: dict[str, torch.Tensor] = {
            name: weight
            for name, weight in self.peft_model.named_parameters()
            if weight.requires_grad
        }
        with self._create_autocast_context():
            self.engine = Engine(self.peft_model, self.chat_tokenizer.label_ids)
        self.micro_batch_size = _choose_micro_batch_size(self.peft_model)
        self.uses_checkpointing = self.peft_model.device.type == "cuda"

    def encode_examples(
        self, sample: SampleT, objective: Objective[SampleT]
    ) -> tuple[list[Tokens], torch.Tensor]:
        """Return the tokenised prompts and the target log odds of `objective` for `sample`.

        Raises
        ------
        InputError
            If a prompt is longer than `data.max_length`.
        """
        texts, targets = zip(*objective.build_examples(sample), strict=True)
        origin = objective.describe_sample(sample)
        with prefix_errors(origin):
            prompts = self.chat_tokenizer.encode_prompts(texts)
        self.config.data.check_prompt_length(origin, max(map(len, prompts)))
        return prompts, torch.tensor(targets, device=self.peft_model.device)

    @torch.no_grad()
    def compute_scores(self, transcripts: Sequence[Transcript]) -> list[float]:
        """Return the log odds of each of `transcripts`, without dropout."""
        self.peft_model.eval()
        prompts = self.chat_tokenizer.encode_prompts(list(map(render, transcripts)))
        scores = []
        for start in range(0, len(prompts), _SCORING_BATCH_SIZE):
            with self._create_autocast_context():
                batch = prompts[start : start + _SCORING_BATCH_SIZE]
                scores += self.engine.compute_log_odds(batch).tolist()
        return scores

    def compute_sample_losses(self, sample: SampleT, objective: Objective[SampleT]) -> Losses:
        """Return the differentiable losses of `objective` on `sample`."""
        return self._compute_micro_batch_losses([sample], objective)[0]

    def compute_gradients(
        self, samples: Sequence[SampleT], objective: Objective[SampleT]
    ) -> list[Losses]:
        """Set the gradients of `weights` to those of the mean loss over a batch.

        If the device runs out of memory, halve `micro_batch_size` and restart the batch.

        Parameters
        ----------
        samples
            The batch.
        objective
            Defines the prompts and the loss of a sample.

        Returns
        -------
        list of Losses
            The detached losses of each sample.

        Raises
        ------
        MemoryError
            If a single sample does not fit in the device's memory.
        """
        while True:
            self.peft_model.zero_grad()
            try:
                return self._accumulate_gradients(samples, objective)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                failed_size = min(self.micro_batch_size, len(samples))
                if failed_size == 1:
                    raise MemoryError(
                        "the device has too little memory for one family or judgment with "
                        f"model.dtype = {self.config.model.dtype}; use a lower precision"
                    ) from None
                self.micro_batch_size = failed_size // 2

    def _create_autocast_context(self) -> torch.autocast:
        """Return a context in which the float32 adapter computes in the base model's precision."""
        device_type = self.peft_model.device.type
        return torch.autocast(device_type, torch.bfloat16, enabled=self._uses_mixed_precision)

    def _accumulate_gradients(
        self, samples: Sequence[SampleT], objective: Objective[SampleT]
    ) -> list[Losses]:
        detached_losses = []
        for start in range(0, len(samples), self.micro_batch_size):
            micro_batch = samples[start : start + self.micro_batch_size]
            sample_losses = self._compute_micro_batch_losses(micro_batch, objective)
            loss_sum = torch.stack([losses["loss"] for losses in sample_losses]).sum()
            (loss_sum / len(samples)).backward()
            for losses in sample_losses:
                detached_losses.append({name: loss.detach() for name, loss in losses.items()})
        return detached_losses

    def _compute_micro_batch_losses(
        self, samples: Sequence[SampleT], objective: Objective[SampleT]
    ) -> list[Losses]:
        """Return each sample's losses, from one forward pass over the prompts' prefix tree."""
        examples = [self.encode_examples(sample, objective) for sample in samples]
        sample_prompts, sample_targets = zip(*examples, strict=True)
        with self._create_autocast_context():
            log_odds = self.engine.compute_log_odds(
                list(chain.from_iterable(sample_prompts)), use_checkpointing=self.uses_checkpointing
            )
        sample_scores = log_odds.split([len(prompts) for prompts in sample_prompts])
        return [
            compute_losses(objective, scores, targets)
            for scores, targets in zip(sample_scores, sample_targets, strict=True)
        ]
