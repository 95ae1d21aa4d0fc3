"""The part of a training recipe that all stages of the narrow network share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.training_ranges import TrainingRanges
from relayloop.common.errors import prefix_errors
from relayloop.models.adapters.card import Accuracy, AdapterLimits
from relayloop.models.local.chat import ChatTokenizer
from relayloop.models.local.weights import load_backbone
from relayloop.train.accuracy import measure_ranges
from relayloop.train.config import Config
from relayloop.train.narrow.batches import BatchBuilder
from relayloop.train.narrow.encoder import FrozenEncoder
from relayloop.train.narrow.gate import TokenGate
from relayloop.train.narrow.initialization import load_initial_weights
from relayloop.train.narrow.lora_export import convert_to_lora
from relayloop.train.narrow.network import NarrowNetwork, NetworkInput, OutputHead
from relayloop.train.seeding import seed_torch
from relayloop.train.wide.datasets import WideDataset
from relayloop.train.wide.worlds import Example


class NarrowRecipe:
    """The network, the wide data and the export. Subclasses complete the `TrainingRecipe`."""

    def __init__(self, config: Config, includes_relays: bool) -> None:
        assert config.narrow
        self.config = config
        self._narrow = config.narrow
        self._includes_relays = includes_relays
        base = config.model
        self.backbone = load_backbone(base.name, base.revision, base.dtype, base.device)
        model = self.backbone.model
        self.chat_tokenizer = ChatTokenizer(
            self.backbone.tokenizer, self.backbone.context_length, base.labels
        )
        self._encoder = FrozenEncoder(self.backbone, config.narrow)
        seed_torch(config.seed, "initial weights")
        self.network = NarrowNetwork(model, self.chat_tokenizer.label_ids, config.narrow)
        self.network.to(model.device)
        if config.narrow.start:
            with prefix_errors("narrow.start"):
                load_initial_weights(self.network, config.narrow, self.backbone.fingerprint)
        self.weights: dict[str, torch.Tensor] = dict(self.network.named_parameters())
        self.gate: TokenGate | None = None
        self.limits = AdapterLimits(
            scores_only=True, needs_exact_weights=True, layer_count=config.narrow.layer_count
        )
        self._batch_builder = BatchBuilder(self.chat_tokenizer, self._encoder, config.data)
        self._training_data, self._validation_data = (
            WideDataset(self._encoder.token_texts, split, config.data.seed)
            for split in ("train", "validation")
        )

    @torch.no_grad()
    def compute_scores(self, transcripts: Sequence[Transcript]) -> list[float]:
        """Return the network's log odds for each of `transcripts`."""
        builder = self._batch_builder
        prompts = builder.encode_examples(list(map(Example, transcripts)))
        inputs = (builder.build_padded_input([tokens]) for tokens in prompts)
        heads = (self._compute_output_head(each) for each in inputs)
        return [float(self.network.compute_terms(head).sum()) for head in heads]

    def measure_ranges(self) -> tuple[TrainingRanges, Accuracy | None]:
        """Return the ranges in which the network is accurate. Any question or outcome is inside."""
        indices = range(self._narrow.measurements)
        transcripts = list(map(self._validation_data.draw_range_transcript, indices))
        ranges, accuracy = measure_ranges(transcripts, self.compute_scores, self._includes_relays)
        return replace(ranges, words={"template": ranges.words.get("template", [])}), accuracy

    def build_adapter(self) -> tuple[Any, dict[str, torch.Tensor]]:
        """Return the adapter's peft configuration and state dictionary."""
        return convert_to_lora(
            self.network, self.gate, self._encoder, self.chat_tokenizer.label_ids
        )

    def _compute_output_head(self, inputs: NetworkInput) -> OutputHead:
        _, head = self.network.forward(inputs)
        return self.gate.shift_logits(head, inputs.features) if self.gate else head

    def _clear_gradients(self) -> None:
        for weight in self.weights.values():
            weight.grad = None
