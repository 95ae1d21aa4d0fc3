"""The paper's training recipe: a LoRA adapter trained on families of matched views."""

from relayloop.bench.families.family import Family
from relayloop.bench.families.splits import draw_families
from relayloop.bench.training_ranges import TrainingRanges
from relayloop.models.adapters.card import Accuracy
from relayloop.train.accuracy import measure_ranges
from relayloop.train.config import Config
from relayloop.train.lora_recipe import LoraRecipe
from relayloop.train.objectives import OBJECTIVES

_LENGTH_CHECK_FAMILY_COUNT = 32


class FamilyRecipe(LoraRecipe[Family]):
    """The `TrainingRecipe` of every objective in `OBJECTIVES`."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, OBJECTIVES[config.objective])

    def measure_ranges(self) -> tuple[TrainingRanges, Accuracy | None]:
        """Return the ranges in which the adapter is accurate on the validation families' views."""
        if not self._objective.views:  # a reader scores no transcript
            return TrainingRanges({}, {}), None
        transcripts = [
            transcript
            for family in self._validation_samples
            for transcript in family.views().values()
        ]
        compute_scores = self._lora_model.compute_scores
        return measure_ranges(transcripts, compute_scores, self._objective.includes_relays)

    def _load_samples(self) -> tuple[list[Family], list[Family]]:
        data = self.config.data
        return (
            draw_families("train", data.families, data.seed),
            draw_families("validation", data.validation, data.seed),
        )

    def _select_length_check_samples(self) -> list[Family]:
        """Return the families with the most relays."""
        families = self._select_used_samples() + self._validation_samples
        families.sort(key=lambda family: -len(family.relays))
        return families[:_LENGTH_CHECK_FAMILY_COUNT]
