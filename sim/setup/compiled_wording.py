"""Validate the keys that put a scenario's relays in words, and load its rewriters."""

import inspect
from collections.abc import Mapping

from relayloop.bench.scorer import Scorer
from relayloop.common import plugins
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.models.adapters.card import is_bundled
from relayloop.models.language_model import SamplingRequest
from relayloop.models.readouts.readout import Readout
from relayloop.models.readouts.stated import StatedReadout
from relayloop.models.rewriting import SEED_PARAMETER, FunctionRewriter, ModelRewriter, Rewriter
from relayloop.models.spec import ModelSpec
from relayloop.sim.scenario.schema import Scenario

COPY = "copy"
"""The value of `relay.rewrite` with which a relay repeats its parent's text unchanged."""


class CompiledWording:
    """How the reports of one condition get their texts.

    Parameters
    ----------
    scenario
        The condition, with its models resolved.
    rewrite_by_group
        The value of `relay.rewrite` for each group, by name.

    Raises
    ------
    InputError
        If a rewriter is unknown or unusable, or another key conflicts with relays in words.
    """

    def __init__(self, scenario: Scenario, rewrite_by_group: Mapping[str, str | None]) -> None:
        self.table = scenario.wording
        self.infers_lineage = scenario.remedy.infer
        default = COPY if self.table.text_only or self.table.yes else None
        self.rewriter_names = {group: name or default for group, name in rewrite_by_group.items()}
        """By group. None keeps the fixed sentence of a relay."""
        self.is_enabled = self.infers_lineage or any(self.rewriter_names.values())
        self.model_specs: dict[str, ModelSpec] = {}
        """The language models that rewrite, by name."""
        self.functions: dict[str, FunctionRewriter] = {}
        """The users' functions that rewrite, by `module:name`."""
        for name in dict.fromkeys(self.rewriter_names.values()):
            if name is not None and name != COPY:
                with prefix_errors("relay.rewrite"):
                    self._load_rewriter(name, scenario)
        if self.is_enabled:
            _check_compatible_keys(scenario)

    def get_rewriter(self, name: str, scorers: Mapping[str, Scorer]) -> Rewriter:
        """Return the rewriter `name`. Raise `InputError` if `scorers` lacks its language model."""
        if name in self.functions:
            return self.functions[name]
        scorer = scorers.get(name)
        if not isinstance(scorer, Readout):
            raise InputError(f"relay.rewrite: scorers[{name!r}] must be a loaded language model")
        request = SamplingRequest(self.table.max_tokens, self.table.temperature)
        return ModelRewriter(scorer.model, self.table.instruction, request)

    def _load_rewriter(self, name: str, scenario: Scenario) -> None:
        if name in scenario.models:
            self.model_specs[name] = _create_rewriter_spec(name, scenario.models[name])
        elif plugins.is_user_reference(name):
            self.functions[name] = _load_function(name)
        else:
            raise make_unknown_name_error("model", name, [*scenario.models, COPY])


def _create_rewriter_spec(name: str, spec: ModelSpec) -> ModelSpec:
    if not spec.is_language_model:
        raise InputError(
            f"the model {name!r} is not a local or served language model; name one, or a function "
            "as `module:name`"
        )
    if spec.adapter and is_bundled(spec.adapter):
        raise InputError(
            f"the adapter {spec.adapter!r} of the model {name!r} is trained to score, not to "
            "write; name a model without it"
        )
    # This readout needs no answer labels, so a model that only writes loads without their checks.
    return spec.model_copy(update={"readout": StatedReadout.name})


def _load_function(name: str) -> FunctionRewriter:
    function = plugins.load_factory("function", name, {})
    signature = inspect.signature(function)
    arguments = {SEED_PARAMETER: 0} if SEED_PARAMETER in signature.parameters else {}
    try:
        signature.bind("", **arguments)
    except TypeError:
        raise InputError(
            f"{name!r} must take a text, and optionally `{SEED_PARAMETER}`; it takes {signature}"
        ) from None
    return FunctionRewriter(function)


def _check_compatible_keys(scenario: Scenario) -> None:
    rates = scenario.lineage
    if rates.flip:
        raise InputError(
            f"lineage.flip={rates.flip:g} cannot reverse the text of a relay in words; remove it"
        )
    if scenario.wording.text_only and (rates.drop or rates.pose):
        raise InputError(
            "wording.text_only removes every citation, so lineage.drop and lineage.pose have no "
            "effect; remove them"
        )
    has_agent_class = any(group.agent for group in scenario.cast.values())
    if scenario.remedy.infer and not (scenario.wording.yes or has_agent_class):
        raise InputError(
            "remedy.infer needs wording.yes and wording.no: without them, independent observations "
            "share one sentence and look like copies"
        )
