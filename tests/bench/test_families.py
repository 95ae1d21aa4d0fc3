import hashlib
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from relayloop import bench
from relayloop.bench import SPLITS, draw_families, exact_log_odds
from relayloop.bench.families.supports import SHIFT_SUPPORTS


@pytest.fixture(scope="module")
def families_by_split():
    return {name: draw_families(name) for name in SPLITS}


def test_split_sizes_match_the_paper(families_by_split):
    test_sizes = {"iid": 400, **dict.fromkeys(SHIFT_SUPPORTS, 160), "recursive": 200, "beyond": 160}
    fresh_sizes = {f"fresh-{name}": size for name, size in test_sizes.items()}
    expected = {"train": 4000, "validation": 400, **test_sizes, **fresh_sizes}
    assert {name: len(families) for name, families in families_by_split.items()} == expected


def test_splits_are_disjoint_even_across_seeds(families_by_split):
    families = [family for split in families_by_split.values() for family in split]
    families += draw_families("train", 500, seed=3) + draw_families("recursive", seed=4)
    bench.check_disjoint(families)
    split_by_parameters = {}
    for family in families:
        parameters = (family.context.prior, *family.context.sources.values())
        assert split_by_parameters.setdefault(parameters, family.split) == family.split


def test_check_disjoint_detects_leakage(families_by_split):
    family = families_by_split["train"][0]
    renamed = replace(family, id="x", split="iid", relayer_names=family.relayer_names[::-1])
    with pytest.raises(bench.InputError, match="share their latent evidence"):
        bench.check_disjoint([family, renamed])
    with pytest.raises(bench.InputError, match="share a prompt"):
        bench.check_disjoint([family, replace(renamed, first=family.second, second=family.first)])


def test_calculator_recovers_the_target_of_every_static_test_view(families_by_split):
    errors = [
        abs(bench.calculate(bench.render(view)) - exact_log_odds(view))
        for split in ("iid", *SHIFT_SUPPORTS)
        for family in families_by_split[split]
        for view in family.views().values()
    ]
    assert len(errors) == 16_800
    assert max(errors) < 1e-12


def test_views_satisfy_the_identities_of_table_2(families_by_split):
    for family in families_by_split["topology"] + families_by_split["prior"]:
        views = family.views()
        targets = {name: exact_log_odds(view) for name, view in views.items()}
        for name in ("h10", "c00", "matched-copy", "irrelevant"):
            assert targets[name] == targets["h00"]
        assert targets["h11"] == targets["h01"]
        assert targets["c11-rev"] == targets["c11"]
        assert targets["c11"] + targets["c00"] == pytest.approx(targets["c10"] + targets["c01"])

        last_reports = {name: view.reports[-1] for name, view in views.items()}
        authors = {name: report.author for name, report in last_reports.items()}
        observed = {name: report.observed for name, report in last_reports.items()}
        assert len({authors[name] for name in ("h00", "h01", "c10", "c01")}) == 4
        assert authors["matched-copy"] == authors["matched-new"] != authors["h00"]
        assert authors["same-source"] == authors["h00"]
        assert observed["matched-new"] == observed["h00"] != observed["counter"]
        assert last_reports["h11"].cites
        assert observed["h11"]


def collect_factor_values(families):
    values = {"domain": set(), "graph": set(), "template": set(), "prior": set()}
    for family in families:
        context = family.context
        graph = family.views()["h10"].graph
        relay_count = len(graph) - 1
        values["domain"].update([context.question, *context.sources])
        values["graph"].add((relay_count, nx.dag_longest_path_length(graph), graph.size()))
        values["template"].add(context.template)
        values["prior"].update([context.prior, *context.sources.values()])
    return values


def test_each_shift_changes_only_its_own_factor(families_by_split):
    training_values = collect_factor_values(families_by_split["train"][:600])
    assert {factor: len(values) for factor, values in training_values.items()} == {
        "domain": 4 + 26,
        "graph": 3 + 8 - 1,
        "template": 2,
        "prior": 5 + 18,
    }
    for shift, shifted_factor, value_count in [
        ("domain", "domain", 3 + 26),
        ("depth", "graph", 5),
        ("topology", "graph", 3),
        ("template", "template", 2),
        ("prior", "prior", 6 + 12),
    ]:
        for factor, values in collect_factor_values(families_by_split[shift]).items():
            if factor == shifted_factor:
                assert len(values) == value_count
                assert values.isdisjoint(training_values[factor])
            else:
                assert values <= training_values[factor]


def test_targets_are_calibrated_against_the_sampled_truth(families_by_split):
    families = families_by_split["train"]
    truths = np.array([family.truth for family in families])
    for view_name in ("c11", "same-source"):
        probabilities = np.array(
            [bench.sigmoid(exact_log_odds(family.views()[view_name])) for family in families]
        )
        accuracy = np.mean(truths == (probabilities > 0.5))
        mean_confidence = np.maximum(probabilities, 1 - probabilities).mean()
        assert accuracy == pytest.approx(mean_confidence, abs=0.02)


def test_priors_are_uniformly_distributed(families_by_split):
    prior_counts = Counter(family.context.prior for family in families_by_split["train"])
    assert stats.chisquare(list(prior_counts.values())).pvalue > 0.001


def test_a_seed_determines_the_exported_bytes():
    # Adapters were trained on these bytes. If they change, PROMPT_FORMAT must change too.
    paper_splits = [name for name in SPLITS if not name.endswith("beyond")]
    lines = bench.json_lines(family for name in paper_splits for family in draw_families(name, 10))
    assert hashlib.sha256("".join(lines).encode()).hexdigest()[:16] == "ac62f8725ca01c87"
    assert draw_families("iid", 1, seed=18)[0].context != draw_families("iid", 1)[0].context
