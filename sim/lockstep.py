"""Advance many runs together, so that their requests reach each scorer or rewriter as one batch."""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.scorer import Failure, Score, Scorer, check_scores, try_score_transcripts
from relayloop.common.errors import BackendUnavailableError
from relayloop.models.language_model import SeededPrompt
from relayloop.models.rewriting import Rewriter

_FATAL_ERRORS = BackendUnavailableError, MemoryError  # not caused by the run that raises them


class ScoreRequest(NamedTuple):
    """A transcript that a run needs scored."""

    scorer: Scorer
    transcript: Transcript
    is_optional: bool = False
    """Whether a failure reaches the run as a `Score` with an error, and does not stop it."""


class RewriteRequest(NamedTuple):
    """A text that a run needs rewritten."""

    rewriter: Rewriter
    original: SeededPrompt


_Requests = list[ScoreRequest] | list[RewriteRequest]
RoundGenerator = Generator[_Requests, list[Any], None]
"""A round in progress. It yields non-empty lists of requests, and is sent their results.

Those are a `Score` for a `ScoreRequest`, and a text or a `Failure` for a `RewriteRequest`.
"""


class Steppable(Protocol):
    """A model that `lockstep` can advance."""

    running: bool

    def run_round(self) -> RoundGenerator:
        """Return the generator of the next round."""

    def stop_run(self) -> None:
        """Set `running` to False."""


ModelT = TypeVar("ModelT", bound=Steppable)
ErrorHandler = Callable[[ModelT, Exception], None]


def lockstep(models: Sequence[ModelT], on_error: ErrorHandler[ModelT] | None = None) -> None:
    """Advance several models by one round, batching their requests for scores and texts.

    Parameters
    ----------
    models
        The models. Those that are no longer running are skipped. Requests share a batch only if
        they go to the same scorer object.
    on_error
        Called with a model and its error, after that model alone has been stopped. If None, the
        error is raised.

    Raises
    ------
    BackendUnavailableError, MemoryError
        Even if `on_error` is given.
    """
    rounds = {model: model.run_round() for model in models if model.running}
    results_by_model: dict[ModelT, Any] = dict.fromkeys(rounds)  # None starts a generator
    while results_by_model:
        score_requests: dict[ModelT, Any] = {}
        rewrite_requests: dict[ModelT, Any] = {}
        for model, results in results_by_model.items():
            try:
                requests = rounds[model].send(results)
            except StopIteration:
                continue
            except Exception as error:
                _handle_error(model, error, on_error)
                continue
            if isinstance(requests[0], RewriteRequest):
                rewrite_requests[model] = requests
            else:
                score_requests[model] = requests
        results_by_model = _answer_with_bisection(_score_requests, score_requests, on_error)
        if rewrite_requests:
            results_by_model |= _answer_with_bisection(
                _rewrite_requests, rewrite_requests, on_error
            )


def _answer_with_bisection(
    answer_requests: Callable[[dict[ModelT, Any]], dict[ModelT, Any]],
    requests_by_model: dict[ModelT, Any],
    on_error: ErrorHandler[ModelT] | None,
) -> dict[ModelT, Any]:
    """Answer all requests. After an error, bisect the models to isolate those that cause it."""
    try:
        return answer_requests(requests_by_model)
    except Exception as error:
        if len(requests_by_model) == 1 or on_error is None or isinstance(error, _FATAL_ERRORS):
            _handle_error(next(iter(requests_by_model)), error, on_error)
            return {}
    items = list(requests_by_model.items())
    middle = len(items) // 2
    first_half = _answer_with_bisection(answer_requests, dict(items[:middle]), on_error)
    return first_half | _answer_with_bisection(answer_requests, dict(items[middle:]), on_error)


def _rewrite_requests(
    requests_by_model: dict[ModelT, list[RewriteRequest]],
) -> dict[ModelT, list[str | Failure]]:
    batches: dict[Rewriter, list[SeededPrompt]] = defaultdict(list)
    for requests in requests_by_model.values():
        for rewriter, original in requests:
            batches[rewriter].append(original)
    texts = {rewriter: iter(rewriter.rewrite_texts(batch)) for rewriter, batch in batches.items()}
    return {
        model: [next(texts[request.rewriter]) for request in requests]
        for model, requests in requests_by_model.items()
    }


def _score_requests(
    requests_by_model: dict[ModelT, list[ScoreRequest]],
) -> dict[ModelT, list[Score]]:
    # Scorers are keyed by id, since a user's scorer may be unhashable.
    batches: dict[int, list[ScoreRequest]] = defaultdict(list)
    for requests in requests_by_model.values():
        for request in requests:
            batches[id(request.scorer)].append(request)
    scores = {scorer_id: iter(_score_batch(batch)) for scorer_id, batch in batches.items()}
    return {
        model: [next(scores[id(request.scorer)]) for request in requests]
        for model, requests in requests_by_model.items()
    }


def _score_batch(batch: list[ScoreRequest]) -> list[Score]:
    scores = try_score_transcripts(batch[0].scorer, [request.transcript for request in batch])
    pairs = zip(batch, scores, strict=True)
    check_scores([score for request, score in pairs if not request.is_optional])
    return scores


def _handle_error(model: ModelT, error: Exception, on_error: ErrorHandler[ModelT] | None) -> None:
    if on_error is None or isinstance(error, _FATAL_ERRORS):
        raise error
    model.stop_run()
    on_error(model, error)
