"""Run the simulator's rules over each person's judgments, one judgment for each episode."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from relayloop.common.errors import InputError, summarize_error
from relayloop.common.rng import draw_uniform
from relayloop.sim.fitting.judgments import SELF, Advice, Judgments
from relayloop.sim.fitting.minds import Turns, build_turns, compute_stated_log_odds
from relayloop.sim.fitting.parameters import INITIAL_TRUST, RELIABILITY, RuleModel
from relayloop.sim.fitting.scale import FloatArray
from relayloop.sim.router import MessageRouter
from relayloop.sim.rules.learning import Adjustment, Experience, Statement
from relayloop.sim.rules.trust import FEEDBACK_ROUND, Encounter
from relayloop.sim.run_log import RunLog
from relayloop.sim.trust_state import TrustState

_ADVICE_ROUND = 1


class _Trial(NamedTuple):
    before: float
    own_log_odds: float
    advice: tuple[Advice, ...]
    truth: bool | None


class _TrustHistory:
    """Gives one person's trust rule the encounters that a `HumanAgent` would give it."""

    def __init__(self, state: TrustState, person: str) -> None:
        self._state = state
        self._person = person
        self._counts: Counter[tuple[str, bool]] = Counter()  # by speaker and by being right

    def finish_episode(
        self, episode: int, trial: _Trial, belief: float, reliability: float
    ) -> None:
        """Update the trust in each speaker by its last report, and again if there is a truth."""
        stated = {item.speaker: compute_stated_log_odds(item, reliability) for item in trial.advice}
        for speaker, log_odds in stated.items():
            self._run_encounter(episode, _ADVICE_ROUND, speaker, log_odds, trial.before)
            if trial.truth is not None:
                if log_odds:
                    self._counts[speaker, (log_odds > 0) == trial.truth] += 1
                self._run_encounter(episode + 1, FEEDBACK_ROUND, speaker, log_odds, belief)

    def _run_encounter(
        self, episode: int, round_index: int, speaker: str, log_odds: float, own_log_odds: float
    ) -> None:
        encounter = Encounter(
            round_index,
            log_odds,
            own_log_odds,
            self._state.initial_trust,
            self._counts[speaker, True],
            self._counts[speaker, False],
            partial(draw_uniform, self._person, episode),
            speaker,
            SELF,
            episode,
            is_feedback=round_index == FEEDBACK_ROUND,
        )
        self._state.apply_rules(encounter)


class RuleReplay:
    """Computes what the rules of `model` predict for each of `judgments`."""

    def __init__(self, model: RuleModel, judgments: Judgments) -> None:
        self._model = model
        self._log = RunLog()
        self._router = MessageRouter()
        table = judgments.table
        self._trials_by_person: dict[str, list[_Trial]] = {name: [] for name in judgments.people}
        answers = judgments.scale.to_log_odds(
            table["after"].fillna(table["before"]).to_numpy(float)
        )
        self._answers: list[float] = answers.tolist()
        for person, before, own_log_odds, advice, truth in zip(
            table["person"],
            judgments.before_log_odds.tolist(),
            judgments.own_log_odds.tolist(),
            table["advice"],
            table["truth"],
            strict=True,
        ):
            trial = _Trial(before, own_log_odds, advice, None if math.isnan(truth) else truth > 0)
            self._trials_by_person[person].append(trial)
        speakers = {item.speaker for advice in table["advice"] for item in advice}
        self._router.graph.add_edges_from((speaker, SELF) for speaker in speakers)
        self._get_turn_builder = lru_cache(maxsize=2)(self._create_turn_builder)

    @property
    def has_read_trust(self) -> bool:
        """Whether any prediction so far has read a trust value."""
        return self._log.trust_was_read

    def compute_predictions(self, values: Mapping[str, float]) -> FloatArray:
        """Return the log odds of each judgment, with the parameter `values` by dotted key.

        These are the belief rule's after the advice, or under a learning rule those before it.

        Raises
        ------
        InputError
            If a rule raises an error or returns anything but a finite number.
        """
        try:
            predictions = np.fromiter(self._iter_predictions(values), float)
        except Exception as error:  # user code may raise any type
            cause = f"{type(error).__name__}: {summarize_error(error)}"
            raise self._make_error(values, cause) from error
        if not np.isfinite(predictions).all():
            raise self._make_error(values, "a belief is not a finite number")
        return predictions

    def _make_error(self, values: Mapping[str, float], cause: str) -> InputError:
        listing = ", ".join(f"{key} = {values[key]:.4g}" for key in self._model.rule_keys)
        return InputError(
            f"the rule {self._model.rule_name!r} failed at {listing or 'its defaults'}: {cause}; "
            "correct it, or give its parameters bounds, as with `UnitInterval`"
        )

    def _create_turn_builder(self, reliability: float) -> Callable[..., Turns]:
        # A rule keeps its state in its closure or in `episode_state`, so minds can be shared.
        return cache(partial(build_turns, reliability=reliability, router=self._router))

    def _iter_predictions(self, values: Mapping[str, float]) -> Iterator[float]:
        model = self._model
        reliability = values.get(RELIABILITY, 0.5)
        create_trust_rule = model.bind_factory("trust", values)
        is_learning = model.kind == "learning"
        create_rule = model.bind_factory("learning" if is_learning else "belief", values)
        replay_person = self._iter_own_beliefs if is_learning else self._iter_advised_beliefs
        has_fixed_trust = model.tables["trust"].plugin_name == "fixed"
        answers = iter(self._answers)
        for person, trials in self._trials_by_person.items():
            trust = TrustState(values[INITIAL_TRUST], create_trust_rule, None, self._log)
            history = _TrustHistory(trust, person)
            beliefs = replay_person(create_rule(), trust, trials, reliability)
            for episode, (trial, belief) in enumerate(zip(trials, beliefs, strict=True)):
                yield belief
                answer = next(answers)
                if not has_fixed_trust:
                    history.finish_episode(episode, trial, answer, reliability)

    def _iter_advised_beliefs(
        self, rule: Any, trust: TrustState, trials: Sequence[_Trial], reliability: float
    ) -> Iterator[float]:
        get_turns = self._get_turn_builder(reliability)
        for trial in trials:
            alone, advised = get_turns(trial.own_log_odds, trial.advice)
            alone.episode_state = advised.episode_state = {}
            alone.trust_state = advised.trust_state = trust
            rule(alone)
            advised.belief = trial.before
            yield rule(advised)

    def _iter_own_beliefs(
        self, rule: Any, trust: TrustState, trials: Sequence[_Trial], reliability: float
    ) -> Iterator[float]:
        adjustment = Adjustment(bias=0.0)
        for episode, (_, own_log_odds, advice, truth) in enumerate(trials):
            yield own_log_odds + adjustment.bias
            statements = [
                Statement(
                    item.speaker,
                    compute_stated_log_odds(item, reliability),
                    own_log_odds,
                    trust.get_trust(item.speaker),
                )
                for item in advice
            ]
            adjustment = rule(adjustment, Experience(episode, truth, statements, has_slope=False))
