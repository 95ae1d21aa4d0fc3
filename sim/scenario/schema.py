"""The schema of one condition of a scenario. Field docstrings generate docs/reference.md."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from relayloop.bench.evidence.files import NonEmptyString, SourceTable
from relayloop.bench.evidence.provenance import MAX_REPORTS
from relayloop.bench.families.splits import DATA_SEED, MAX_FAMILIES, get_split
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.common.overrides import to_plain_data
from relayloop.common.validation import (
    CaseInsensitive,
    Integer,
    LocatedSchema,
    Location,
    Number,
    Probability,
    Reference,
    Schema,
    UnitInterval,
    convert_validation_error,
)
from relayloop.models.rules import RULE_SCORERS
from relayloop.models.spec import ModelSpec, is_rule
from relayloop.sim.rules.response import ResponseTable
from relayloop.sim.scenario.distributions import VaryingNumber, VaryingProbability
from relayloop.sim.scenario.plugin_tables import (
    PLUGIN_TABLES,
    BeliefTable,
    LearningTable,
    NetworkTable,
    PluginTable,
    RelayTable,
    TrustTable,
)
from relayloop.sim.scenario.wording import WordingTable

MAX_RUN_REPORTS = 100_000_000
MAX_AGENTS = 1_000_000
MAX_EPISODES = 100_000

NonNegativeInteger = Annotated[Integer, Field(ge=0)]
PositiveInteger = Annotated[Integer, Field(ge=1)]

PopulationName = Literal["ai-advice", "consensus", "triads", "faces"]

_SUM_TOLERANCE = 1e-9
_SAMPLED_WORLD_KEYS = {"question", "prior", "outcomes", "sources", "reliability"}
_GROUP_KEYS_BY_KIND = {
    "source": set(),
    "model": {
        "model",
        "mix",
        "switch",
        "audience",
        "speaks",
        "memory",
        "relay",
        "bias",
        "learning",
    },
    "human": {
        "speaks",
        "memory",
        "trust",
        "relay",
        "belief",
        "bias",
        "learning",
        "population",
        "response",
    },
}


def _is_empty(value: object) -> bool:
    """Select the keys that a dump omits, so that a study without them keeps its earlier hash."""
    return not value


class WorldTable(Schema):
    """Benchmark families (the default), a `question` to sample worlds for, or a `transcript`."""

    families: Annotated[str, CaseInsensitive] | None = None
    """The benchmark split that questions come from. By default `recursive`."""
    count: Annotated[PositiveInteger, Field(le=MAX_FAMILIES)] | None = None
    """The number of families, from the start of the split. By default the paper's number."""
    question: NonEmptyString | None = None
    """A yes-or-no question, whose truth is drawn for each replicate."""
    prior: Probability = 0.5
    """The probability that its answer is YES."""
    outcomes: tuple[NonEmptyString, NonEmptyString] = ("YES", "NO")
    """The words for yes and no."""
    sources: dict[str, SourceTable] = Field(default_factory=dict)
    """Assigned in turn to the agents that observe. Without any, each of them is its own source."""
    reliability: VaryingProbability = 0.7
    """The reliability of an agent that is its own source."""
    transcript: Location | None = None
    """A JSON or CSV file that every agent receives before round 0."""
    probe: bool = True
    """Whether every agent receives one new observation after the last round."""
    reveal: NonNegativeInteger | None = None
    """The round from which trust rules know the truth, which then leaks into beliefs. By default
    they learn it only after each episode."""

    @property
    def kind(self) -> Literal["families", "sampled", "transcript"]:
        """The type of world, which follows from the keys that are set."""
        if self.transcript:
            return "transcript"
        return "sampled" if self.model_fields_set & _SAMPLED_WORLD_KEYS else "families"

    @property
    def agents_are_sources(self) -> bool:
        """Whether each observing agent is its own source."""
        return self.kind == "sampled" and not self.sources

    @property
    def split(self) -> str:
        """The name of the benchmark split."""
        return self.families or "recursive"

    @property
    def family_count(self) -> int:
        """The number of families. It is 1 for the other kinds of world."""
        if self.kind != "families":
            return 1
        return self.count or get_split(self.split).size

    @model_validator(mode="after")
    def _check_keys_match_kind(self) -> Self:
        allowed_keys = {
            "families": {"families", "count"},
            "transcript": {"transcript"},
            "sampled": _SAMPLED_WORLD_KEYS - {"reliability" if self.sources else "sources"},
        }[self.kind]
        if conflicts := self.model_fields_set - allowed_keys - {"probe", "reveal"}:
            others = ", ".join(f"`{key}`" for key in sorted(self.model_fields_set & allowed_keys))
            raise InputError(f"`{min(conflicts)}` conflicts with {others}; remove one or the other")
        get_split(self.split)
        return self


class SwitchTable(Schema):
    """A change of scorer during a run. Other agents are not told of it."""

    episode: PositiveInteger
    """The first episode with the new scorer."""
    model: str
    """The scorer that all members use from then on."""


class GroupTable(Schema):
    """A group of agents that share one configuration."""

    kind: Annotated[Literal["source", "human", "model"], CaseInsensitive]
    """Sources publish observations, humans follow rules, and models use a scorer."""
    count: Annotated[NonNegativeInteger, Field(le=MAX_AGENTS)] = 1
    """The number of members."""
    observes: list[NonNegativeInteger] | None = None
    """The rounds in which each member observes. By default round 0 for a source with no `rate`."""
    rate: UnitInterval = 0.0
    """The probability that a member observes in any other round."""
    reliability: VaryingProbability | None = None
    """Overrides `world.reliability`."""
    speaks: Annotated[Literal["relays", "belief", "verdict", "nothing"], CaseInsensitive] | None = (
        None
    )
    """By default humans relay and models report their belief."""
    memory: PositiveInteger | None = None
    """The number of latest reports that a member remembers. By default all."""
    model: str | None = None
    """The scorer of a model group. By default the scenario's `model`."""
    mix: dict[str, UnitInterval] = Field(default_factory=dict)
    """The share of the members that use each other model."""
    switch: SwitchTable | None = None
    """Replaces a model group's scorer from some episode on."""
    audience: Annotated[Literal["public", "private"], CaseInsensitive] = "public"
    """Whether a model posts one report to all listeners, or answers each one separately."""
    hub: Annotated[Literal["none", "both", "speaks", "listens"], CaseInsensitive] = "none"
    """Links each member to every other agent, in these directions. `[network]` leaves it out."""
    bias: VaryingNumber = 0.0
    """Log odds that a member adds to its own evidence."""
    learning: LearningTable | None = None
    """How a member changes between episodes."""
    trust: TrustTable | None = None
    """Overrides keys of the scenario's `[trust]`."""
    relay: RelayTable | None = None
    """Overrides keys of the scenario's `[relay]`."""
    belief: BeliefTable | None = None
    """Overrides keys of the scenario's `[belief]`."""
    population: Annotated[PopulationName, CaseInsensitive] | None = Field(
        default=None, exclude_if=_is_empty
    )
    """People fitted to an experiment. It sets the keys of this group that you do not set."""
    response: ResponseTable | None = Field(default=None, exclude_if=_is_empty)
    """How closely a member follows its belief rule. By default exactly."""
    agent: Reference | None = None
    """Your own agent subclass, as `module:name`."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """The keyword-only arguments of that subclass."""

    @model_validator(mode="after")
    def _check_keys_match_kind(self) -> Self:
        foreign_keys = set().union(*_GROUP_KEYS_BY_KIND.values()) - _GROUP_KEYS_BY_KIND[self.kind]
        if keys := self.model_fields_set & foreign_keys:
            raise InputError(
                f"`{min(keys)}` does not apply to a group of kind {self.kind!r}; remove it"
            )
        if self.audience == "private" and self.speaks == "relays":
            raise InputError('speaks = "relays" needs audience = "public"; change one of them')
        if (total := sum(self.mix.values())) > 1 + _SUM_TOLERANCE:
            raise InputError(f"the shares in `mix` must add up to at most 1, got {total:g}")
        return self


class LineageTable(Schema):
    """The probability of each fault in a relay or a report of a belief."""

    drop: UnitInterval = 0.0
    """The report loses its citations."""
    pose: UnitInterval = 0.0
    """The report appears as a new observation by the original source."""
    flip: UnitInterval = 0.0
    """The report states the opposite outcome."""

    @model_validator(mode="after")
    def _check_exclusive_faults(self) -> Self:
        if self.drop + self.pose > 1 + _SUM_TOLERANCE:
            raise InputError(
                f"drop + pose must be at most 1, got drop={self.drop:g} and pose={self.pose:g}"
            )
        return self


class RemedyTable(Schema):
    """Countermeasures against echoes."""

    collapse: bool = False
    """Show models only the reports that introduce an observation."""
    max_depth: NonNegativeInteger | None = None
    """Withhold a report whose citation depth would exceed this."""
    infer: bool = Field(default=False, exclude_if=lambda value: not value)
    """Give a public report that cites nothing the parent that its text suggests."""


class HeadlineTable(Schema):
    """The contrast that answers the scenario's question. The report leads with it."""

    endpoint: str
    """The endpoint that is compared."""
    condition: dict[str, Any]
    """Values of varied keys that select one condition."""
    baseline: dict[str, Any]
    """The values in which the baseline differs from that condition."""
    group: str | None = None
    """Compare only the members of this group."""
    model: str | None = None
    """Compare only those of its members that use this model."""


class ObservedTable(Schema):
    """A figure from an experiment. The report draws it beside the simulated endpoint."""

    endpoint: str
    """The endpoint that corresponds to it."""
    condition: str | None = None
    """The `label` of the condition that corresponds to it. By default every condition."""
    value: Number
    """The figure."""
    interval: tuple[Number, Number] | None = None
    """Its 95% interval."""
    status: Annotated[Literal["fitted", "predicted"], CaseInsensitive]
    """Whether the scenario's parameters were fitted to any of the people behind it."""
    source: NonEmptyString
    """Where it comes from."""


class Scenario(LocatedSchema):
    """One condition of a simulation."""

    format: Literal[1] = 1
    """The version of this schema."""
    label: str | None = None
    """Names an entry of `[[conditions]]` in the report, in place of the keys that it sets."""
    seed: Integer = DATA_SEED
    """Selects the families and every random draw."""
    rounds: Annotated[NonNegativeInteger, Field(le=10_000)] = 3
    """The number of rounds in which agents speak, in each episode."""
    episodes: Annotated[PositiveInteger, Field(le=MAX_EPISODES)] = 1
    """The number of questions in a run. Trust, rule state and learned parameters carry over."""
    replicates: Annotated[PositiveInteger, Field(le=10_000_000)] = 1
    """The number of runs in each world. Above 1, something in the scenario must be random."""
    world: WorldTable = WorldTable()
    """Where questions and observations come from."""
    models: dict[str, ModelSpec] = Field(default_factory=dict)
    """Scorers, by names of your choice."""
    model: str | None = None
    """The entry of `models` that model agents use. Rules, such as `exact`, need no entry."""
    trust: TrustTable = TrustTable()
    """How a human's trust in a speaker changes."""
    relay: RelayTable = RelayTable()
    """How often a human repeats a speaker."""
    belief: BeliefTable | None = None
    """How humans form beliefs. Without it, the belief of the paper's crowd is not recorded."""
    cast: dict[NonEmptyString, GroupTable] = Field(default_factory=dict)
    """The groups of agents. By default the paper's: a source, a model and a crowd."""
    network: NetworkTable | None = None
    """Who hears whom."""
    activation: Annotated[Literal["sequential", "synchronous", "random"], CaseInsensitive] = (
        "sequential"
    )
    """Agents take turns in cast order, all at once, or in a new order each round."""
    lineage: LineageTable = LineageTable()
    """The rates of citation faults."""
    wording: WordingTable = Field(
        WordingTable(), exclude_if=lambda table: not table.model_fields_set
    )
    """The texts of reports."""
    remedy: RemedyTable = RemedyTable()
    """Countermeasures against echoes."""
    threshold: Probability = 0.95
    """The probability of YES at which a decision is taken."""
    consensus: Annotated[Number, Field(gt=0.5, le=1)] = 0.9
    """The share of agents that makes a consensus."""
    max_reports: Annotated[PositiveInteger, Field(le=MAX_RUN_REPORTS)] = MAX_REPORTS
    """A run with more reports than this in one episode fails."""
    show: list[str] | None = None
    """The endpoints in the printed table and the report. `summary.csv` has them all."""
    endpoints: dict[str, Reference] = Field(default_factory=dict)
    """Your own endpoints by name, each as `module:name` of a function of the finished model."""
    headline: HeadlineTable | None = None
    """The contrast that the report leads with."""
    observed: list[ObservedTable] = Field(default_factory=list, exclude_if=_is_empty)
    """Figures from experiments, to compare with the simulated ones."""

    def __init__(self, /, **keys: Any) -> None:
        """Validate `keys`, which may hold functions, classes, paths and arrays, as in `run`.

        Raises
        ------
        InputError
            If a key is unknown or invalid.
        """
        try:
            super().__init__(**to_plain_data(keys))
        except ValidationError as error:
            raise convert_validation_error(error) from None

    # Without this marker pydantic would also call `__init__` for a file, and lose its directory.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]
    # `mesa.batch_run` would otherwise sweep over the fields of a scenario.
    __iter__ = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _check_episode_count(self) -> Self:
        for name, group in self.cast.items():
            if group.switch and group.switch.episode >= self.episodes:
                raise InputError(
                    f"cast.{name}.switch.episode must be below episodes ({self.episodes}), got "
                    f"{group.switch.episode}"
                )
        return self

    @property
    def belief_round_count(self) -> int:
        """An episode's speaking rounds, one for a final belief, and one more with a probe."""
        return self.rounds + (2 if self.world.probe else 1)

    @property
    def step_count(self) -> int:
        """The number of rounds in all episodes of one run."""
        return self.episodes * self.belief_round_count

    @property
    def uses_default_model(self) -> bool:
        """Whether any model agent takes its scorer from the top-level key `model`."""
        if not self.cast:
            return True
        return any(group.kind == "model" and group.model is None for group in self.cast.values())

    def get_model_spec(self, name: str) -> ModelSpec:
        """Return the spec of the entry of `models` or the rule `name`, or raise `InputError`."""
        if name in self.models:
            return self.models[name]
        if is_rule(name):
            return ModelSpec(kind=name)
        raise make_unknown_name_error("model", name, [*self.models, *RULE_SCORERS])

    def iter_plugin_tables(self) -> Iterator[tuple[str, PluginTable]]:
        """Yield the dotted key and the value of each plug-in table, the groups' included."""
        owners = {"": self} | {f"cast.{name}.": group for name, group in self.cast.items()}
        for prefix, owner in owners.items():
            for key in PLUGIN_TABLES:
                if table := getattr(owner, key, None):
                    yield prefix + key, table
