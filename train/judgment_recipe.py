"""The training recipe of the `judgments` objective: a LoRA adapter that imitates humans."""

from relayloop.bench.training_ranges import TrainingRanges
from relayloop.train.config import Config
from relayloop.train.judgment_data import JudgmentData, JudgmentSample
from relayloop.train.lora_recipe import LoraRecipe
from relayloop.train.objectives import JudgmentObjective


class JudgmentRecipe(LoraRecipe[JudgmentSample]):
    """The `TrainingRecipe` whose samples are the single judgments of `data`."""

    def __init__(self, config: Config, data: JudgmentData) -> None:
        super().__init__(config, JudgmentObjective())
        self._data = data

    def measure_ranges(self) -> tuple[TrainingRanges, None]:
        """Return the ranges of the training transcripts, since no exact target applies."""
        transcripts = (sample.judgment.transcript for sample in self._select_used_samples())
        return TrainingRanges.from_transcripts(transcripts), None

    def _load_samples(self) -> tuple[list[JudgmentSample], list[JudgmentSample]]:
        return self._data.training, self._data.validation

    def _select_length_check_samples(self) -> list[JudgmentSample]:
        """Return a sample for each distinct prompt, with the most characters first."""
        samples = self._training_samples + self._validation_samples
        sample_by_prompt = {sample.judgment.prompt: sample for sample in samples}
        prompts = sorted(sample_by_prompt, key=len, reverse=True)
        return [sample_by_prompt[prompt] for prompt in prompts]
