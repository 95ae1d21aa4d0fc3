import pytest

from relayloop import sim
from relayloop.cli.reports.simulation_findings import list_headline_findings
from relayloop.cli.reports.simulation_lead import build_lead
from relayloop.cli.reports.terms import ENDPOINT_TERMS
from relayloop.sim.endpoints.definitions import ENDPOINTS

LOOP = {
    "world": {"count": 8},
    "models": {
        "lqet": {"kind": "scaled", "slope": 0.0},
        "task-only": {"kind": "naive"},
    },
    "sweep": {"trust.initial": [0.2, 0.8]},
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return sim.run(LOOP, out=tmp_path_factory.mktemp("results")).directory


def test_the_loop_leads_with_repetition_and_defines_its_words(directory):
    results = sim.read_results(directory)
    lead, other_terms = build_lead(results)
    drifts = results.runs.groupby(["model", "trust.initial"])["feedback_drift"].mean()
    assert "repeated" in lead.question
    assert (
        f"repetition alone moved a model's belief by up to {drifts.max():.2f}" in lead.findings[0]
    )
    assert "for task-only with trust.initial = 0.8" in lead.findings[0]
    assert "update slope 0.00 against 1.00" in lead.findings[1]
    assert lead.findings[2].startswith("Low drift proves nothing for lqet:")
    assert {"Feedback drift", "Update slope", "trust.initial", "Log odds"} <= set(lead.terms)
    assert lead.terms["lqet"].startswith("A rule")  # its name does not make it an LQET model
    assert "Final MAE" in other_terms


@pytest.mark.parametrize(
    ("estimates", "expected"),
    [
        ((2.0, 1.0, 3.0), "is higher for lqet"),
        ((-2.0, -3.0, -1.0), "is lower for lqet"),
        ((2.0, -0.1, 3.0), "does not clearly differ"),
        ((0.0, -1.0, 1.0), "does not clearly differ"),
        ((2e-15, 1e-15, 3e-15), "is the same for"),
        ((2.0, float("nan"), float("nan")), "does not show that they differ"),
        ((0.0003, 0.0002, 0.0004), "0.0003 log odds (95% interval 0.0002 to 0.0004)"),
    ],
)
def test_a_difference_is_claimed_only_if_its_interval_excludes_zero(directory, estimates, expected):
    results = sim.read_results(directory)
    value, low, high = estimates
    # The stored contrasts are task-only minus lqet.
    results.contrasts[["feedback_drift", "feedback_drift_low", "feedback_drift_high"]] = (
        -value,
        -high,
        -low,
    )
    assert expected in list_headline_findings(results)[2]


def test_drift_with_new_observations_is_not_attributed_to_repetition():
    cast = {"source": {"kind": "source", "observes": [0, 1, 2]}, "assistant": {"kind": "model"}}
    models = {"half": {"kind": "scaled", "slope": 0.5}}
    results = sim.run(
        {"world": {"count": 2}, "cast": cast, "models": models, "show": ["feedback_drift"]}
    )
    assert results.summary["feedback_drift"][0] > 0
    assert "repe" not in " ".join(list_headline_findings(results))


def test_a_headline_that_overrides_removed_is_reported():
    results = sim.run("lost-citations", {"replicates": 1, "rounds": 1, "lineage.pose": 0.4})
    assert "removed the comparison" in list_headline_findings(results)[-1]


def test_a_scenarios_first_comment_is_its_question():
    results = sim.run("demo", {"model": "exact", "world.count": 1})
    assert list_headline_findings(results)[0].startswith("Does a model's belief drift when people")


def test_every_built_in_endpoint_has_a_definition():
    assert set(ENDPOINTS) <= set(ENDPOINT_TERMS)
