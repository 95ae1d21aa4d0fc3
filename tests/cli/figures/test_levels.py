"""Figures of sweeps: no rounding noise, no silent omission, and distinct levels."""

import pytest

from relayloop import sim
from relayloop.cli import figures
from relayloop.cli.figures.canvas import draw_offscreen

TRUST_LEVELS = [0.10001, 0.10002, *(step / 20 for step in range(3, 15))]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    scenario = {
        "model": "exact",
        "world": {"count": 8},
        "sweep": {"trust.initial": TRUST_LEVELS, "rounds": [2, 3]},
        "show": ["final_mae"],
    }
    results = sim.run(scenario, out=tmp_path_factory.mktemp("results"))
    for table in (results.summary, results.contrasts):
        for column in ("final_mae", "final_mae_low", "final_mae_high"):
            table[column] += 1e-15 * (table.index % 3)
    return results


@pytest.fixture(autouse=True)
def _offscreen_drawing():
    with draw_offscreen():
        yield


def test_rounding_noise_is_drawn_as_a_constant(results):
    for plot in (figures.plot_endpoints, figures.plot_contrasts):
        low, high = plot(results)[0].get_xlim()
        assert high - low > 0.1
    [image] = figures.plot_heatmap(results)[0].images
    assert image.norm(image.get_array()).std() < 1e-6


def test_close_levels_get_their_own_rows_and_labels(results):
    [panel] = figures.plot_endpoints(results, "trust.initial")
    assert [float(label.get_text()) for label in panel.get_yticklabels()] == TRUST_LEVELS


def test_each_level_is_in_the_legend_or_named_as_omitted(results):
    [panel] = figures.plot_endpoints(results, "rounds")
    [legend] = panel.figure.legends
    drawn = [text.get_text() for text in legend.get_texts()]
    note = " ".join(panel.figure.get_supxlabel().split())
    omitted = note.partition("Not drawn: ")[2].removesuffix(".").split(", ")
    assert note.startswith("24 of 28 conditions are drawn")
    assert sorted(float(label.split()[1]) for label in drawn + omitted) == TRUST_LEVELS
    assert len({handle.get_color() for handle in legend.legend_handles}) == len(drawn)
