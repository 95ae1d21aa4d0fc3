import matplotlib as mpl
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from relayloop import sim
from relayloop.bench import InputError
from relayloop.cli import figures
from relayloop.cli.figures.canvas import draw_offscreen
from relayloop.cli.figures.palette import AGENT_COLORS

FAMILY_COUNT = 6


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    scenario = {
        "world": {"count": FAMILY_COUNT},
        "models": {"lqet": {"kind": "exact"}, "task-only": {"kind": "naive"}},
        "sweep": {"trust.initial": [0, 0.5, 1]},
    }
    return sim.run(scenario, out=tmp_path_factory.mktemp("results"))


@pytest.fixture(autouse=True)
def _offscreen_drawing():
    """Draws without pyplot, and fails the test if it changes the user's rcParams."""
    original_params = dict(mpl.rcParams)
    with draw_offscreen():
        yield
    assert dict(mpl.rcParams) == original_params


def test_endpoints_are_drawn_into_the_users_axes_in_the_agents_colors(results):
    user_axes = Figure().subplots()
    axes = figures.plot_endpoints(results, "trust.initial", ["feedback_drift"], ax=user_axes)
    assert axes == [user_axes]
    values_by_color = {
        to_hex(line.get_color()).upper(): list(line.get_ydata()) for line in user_axes.lines
    }
    assert values_by_color == {
        AGENT_COLORS[model]: list(rows["feedback_drift"])
        for model, rows in results.summary.groupby("model")
    }
    assert user_axes.get_ylabel().startswith("log odds")


def test_heatmap_cells_equal_the_summary(results):
    [image] = figures.plot_heatmap(results)[0].images
    assert list(image.get_array().ravel()) == list(results.summary["feedback_drift"])


def test_contrasts_are_lqet_minus_task_only(results):
    differences = figures.plot_contrasts(results)[0].collections[1].get_offsets()[:, 0]
    task_only_drifts = results.summary["feedback_drift"][3:]  # the exact scorer's drift is 0
    assert list(differences) == pytest.approx(list(-task_only_drifts))


def test_relay_lines_are_means_by_round(results):
    first_condition = results.trust[results.trust["run"] < FAMILY_COUNT]
    expected = first_condition.groupby("round")["relays"].mean()
    assert list(figures.plot_trust(results)[2].lines[0].get_ydata()) == list(expected)


def test_save_creates_the_parent_directory(results):
    assert figures.save(figures.plot_provenance(results.graph(0)), "v1.2/graph").exists()


def test_the_wrong_number_of_axes_is_rejected(results):
    with pytest.raises(InputError, match="6 panels"):
        figures.plot_beliefs(results, ax=Figure().subplots())


def test_an_unknown_key_is_rejected_with_a_suggestion(results):
    with pytest.raises(InputError, match=r"did you mean 'trust\.initial'"):
        figures.plot_endpoints(results, "trust.inital")
