"""Rule-based scorers and language models. torch is imported only when a local model is loaded."""

from relayloop.models.cache import cached_scores, clear_cache, get_cache_path
from relayloop.models.loading import load_scorer, load_scorers
from relayloop.models.prompt_scoring import score_prompts
from relayloop.models.spec import ModelSpec

__all__ = [
    "ModelSpec",
    "cached_scores",
    "clear_cache",
    "get_cache_path",
    "load_scorer",
    "load_scorers",
    "score_prompts",
]
