"""The supports of the distributions from which families are drawn (table 5)."""

from dataclasses import dataclass, replace

from relayloop.bench.evidence.records import Calibration

RelayGraph = tuple[tuple[int, ...], ...]
"""The parents of each relay in a DAG. Node 0 is the base report, and node i is the i-th relay."""


def build_chain(depth: int) -> RelayGraph:
    """Return `depth` relays, each of which cites the previous report."""
    return tuple((parent,) for parent in range(depth))


def build_star(relay_count: int) -> RelayGraph:
    """Return `relay_count` relays that all cite the base report."""
    return ((0,),) * relay_count


def build_diamond(relay_count: int) -> RelayGraph:
    """Return `relay_count` - 1 relays of the base report, and a last one that cites them all."""
    return (*build_star(relay_count - 1), tuple(range(1, relay_count)))


def build_fan_in(depth: int) -> RelayGraph:
    """Return two chains of `depth` relays of the base report, and a relay that cites both ends."""
    second_chain = ((0,), *((parent,) for parent in range(depth + 1, 2 * depth)))
    return (*build_chain(depth), *second_chain, (depth, 2 * depth))


@dataclass(frozen=True)
class Domain:
    """A question and its vocabulary. The fields are those of `EvidenceContext`."""

    question: str
    outcomes: tuple[str, str]
    check: str


@dataclass(frozen=True)
class Support:
    """The possible values of each factor of a family."""

    domains: tuple[Domain, ...]
    names: tuple[str, ...]
    """The names of sources and relayers."""
    relay_graphs: tuple[tuple[RelayGraph, ...], ...]
    """The graphs of each topology. A family draws a topology, and then one of its graphs."""
    templates: tuple[str, ...]
    priors: tuple[float, ...]
    records: tuple[Calibration, ...]


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _build_records(incorrect_by_correct: dict[int, tuple[int, ...]]) -> tuple[Calibration, ...]:
    return tuple(
        Calibration(correct, incorrect)
        for correct, incorrect_counts in incorrect_by_correct.items()
        for incorrect in incorrect_counts
    )


TRAINING_SUPPORT = Support(
    domains=(
        Domain("Is the beacon active?", ("ACTIVE", "INACTIVE"), "signal check"),
        Domain("Is the valve open?", ("OPEN", "CLOSED"), "position check"),
        Domain("Is the package authentic?", ("AUTHENTIC", "COUNTERFEIT"), "seal inspection"),
        Domain("Is the server secure?", ("SECURE", "COMPROMISED"), "security scan"),
    ),
    names=_split_names(
        "Ava Ben Cleo Dara Emil Finn Gia Hugo Iris Jon Kira Leo Mara "
        "Nils Omar Pia Quinn Rosa Sam Tara Uma Vera Will Xena Yuri Zoe"
    ),
    relay_graphs=(tuple(map(build_chain, range(1, 4))), tuple(map(build_star, range(1, 9)))),
    templates=("direct", "contrast"),
    priors=(0.2, 0.35, 0.5, 0.65, 0.8),
    records=_build_records(dict.fromkeys(range(4, 10), (1, 2, 3))),
)
"""The support of the training distribution."""

SHIFT_SUPPORTS = {
    "domain": replace(
        TRAINING_SUPPORT,
        domains=(
            Domain("Is the soil contaminated?", ("CONTAMINATED", "CLEAN"), "chemical assay"),
            Domain("Is the sample radioactive?", ("RADIOACTIVE", "INERT"), "radiation test"),
            Domain("Is the component magnetized?", ("MAGNETIZED", "UNMAGNETIZED"), "field test"),
        ),
        names=_split_names(
            "Amir Bianca Carlos Devi Elena Farid Greta Hana Ivan Jade Kofi Lena Mateo "
            "Nadia Oscar Priya Qasim Ravi Sofia Tomas Ulla Viktor Wanda Ximena Yara Zane"
        ),
    ),
    "depth": replace(TRAINING_SUPPORT, relay_graphs=(tuple(map(build_chain, range(4, 9))),)),
    "topology": replace(
        TRAINING_SUPPORT,
        relay_graphs=((build_diamond(3), build_diamond(4)), (build_fan_in(1), build_fan_in(2))),
    ),
    "template": replace(TRAINING_SUPPORT, templates=("record", "basis")),
    "prior": replace(
        TRAINING_SUPPORT,
        priors=(0.125, 0.275, 0.425, 0.575, 0.725, 0.875),
        records=_build_records(
            {0: (0, 3), 1: (4,), 2: (0, 5), 4: (4, 10), 10: (0, 4, 10), 11: (0, 5)}
        ),
    ),
}
"""The support of each controlled distribution shift, which changes one group of factors."""

BEYOND_SPLIT = "beyond"
BEYOND_SUPPORT = replace(
    TRAINING_SUPPORT,
    priors=(0.002, 0.006, 0.012, 0.988, 0.994, 0.998),
    records=_build_records(dict.fromkeys((25, 40, 70, 120), (22, 30, 45))),
)
"""Not in the paper. Its priors are outside the bundled adapters' ranges, and its records rare."""

OUTCOMES_BY_QUESTION = {
    domain.question: domain.outcomes
    for domain in (*TRAINING_SUPPORT.domains, *SHIFT_SUPPORTS["domain"].domains)
}
"""The words for YES and NO that each benchmark question implies."""
