"""Choose and load a reader of posts."""

from pathlib import Path
from typing import Any

from relayloop.bench.lineage.records import PostReader
from relayloop.common.errors import InputError
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.models.lineage.language_model_reader import LanguageModelReader
from relayloop.models.loading import load_scorer
from relayloop.models.readouts.readout import Readout


def load_reader(
    model: str | Path | None = None,
    *,
    cache: bool = True,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> PostReader:
    """Load a reader for `bench.lineage.infer_lineage`.

    Parameters
    ----------
    model
        A language model, as in `load_scorer`. By default a pretrained sentence encoder and an
        entailment model read, on the CPU. Each is downloaded when it is first needed.
    cache
        Whether a language model uses the score cache on disk.
    progress
        Receives the progress of the reading.
    **options
        The keys of a `[models.NAME]` table, such as `url`, `dtype` and `readout`.

    Returns
    -------
    PostReader
        An object whose `read_posts(posts, question)` returns `Readings`.

    Raises
    ------
    InputError
        If an option is invalid, or `model` is not a language model or cannot be loaded.
    """
    if model is None and not options:
        from relayloop.models.lineage.encoder_reader import EncoderReader

        return EncoderReader(progress)
    if model is None and "adapter" not in options:
        raise InputError(f"--{next(iter(options))} applies to a language model; add --model")
    if options.get("readout", "answer") not in ("answer", "logits", "stated"):
        raise InputError(
            f"posts are read with the readout answer, logits or stated, got {options['readout']!r}"
        )
    scorer = load_scorer(model, cache=cache, **options)
    if not isinstance(scorer, Readout):
        raise InputError(f"reading posts needs a local or served language model, got {model!r}")
    reader = LanguageModelReader(scorer, progress)
    reader.check_readings()
    return reader
