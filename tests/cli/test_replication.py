import shutil
from pathlib import Path

import pytest

from relayloop import bench
from relayloop.bench import InputError
from relayloop.bench.metrics.comparison import PRIMARY_ENDPOINTS
from relayloop.cli.replication import replicate
from relayloop.train import train

STORED_EVALUATIONS = Path(__file__).parents[2] / "docs/evaluations"
PUBLISHED_METRICS = (*PRIMARY_ENDPOINTS, ("loop", "feedback_drift"), ("loop", "update_slope"))
WEIGHTS_FILE = "adapter_model.safetensors"


@pytest.fixture
def tiny_overrides(tiny):
    return {
        "model": {"name": str(tiny()), "dtype": "float32", "device": "cpu"},
        "data": {"families": 2, "validation": 1},
        "lora": {"rank": 2, "alpha": 4},
        "optimiser": {"updates": 2, "families_per_update": 1, "warmup": 1},
        "checkpoint_every": 1,
    }


def make_interrupting_callback(interrupted_stage, interrupted_count):
    def report_progress(stage, completed, total):
        if (stage, completed) == (interrupted_stage, interrupted_count):
            raise KeyboardInterrupt

    return report_progress


def read_metric_values(directory):
    return bench.read_evaluation(directory).metrics.set_index(["set", "metric"])["value"]


def list_stored_seeds(objective):
    return [STORED_EVALUATIONS / (objective + suffix) for suffix in ("", "-1", "-2")]


@pytest.mark.usefixtures("blank_figures", "short_evaluations")
def test_an_interrupted_replication_resumes_and_pairs_adapters_by_seed(tiny_overrides):
    options = {"seeds": [5, 3], "controls": ["All-Views"], "quick": True}
    interrupt = make_interrupting_callback("lqet-5: Training", 1)
    with pytest.raises(KeyboardInterrupt):
        replicate("cpu", tiny_overrides, progress=interrupt, **options)
    initial_counts = {}

    def record_initial_count(stage, completed, total):
        initial_counts.setdefault(stage, completed)

    replication = replicate("cpu", tiny_overrides, progress=record_initial_count, **options)
    assert "task-only-5: Training" not in initial_counts
    assert (initial_counts["lqet-5: Training"], initial_counts["lqet-3: Training"]) == (1, 0)

    uninterrupted = train("cpu", tiny_overrides | {"seed": 5})
    resumed = replication.directory / "adapters/lqet-5"
    assert (resumed / WEIGHTS_FILE).read_bytes() == (uninterrupted / WEIGHTS_FILE).read_bytes()
    assert (resumed / "losses.png").is_file()
    for baseline, seeds, suffix in (("task-only", [3, 5], ""), ("all-views", [5], "-fresh")):
        comparison = replication.comparisons[baseline]
        expected_split = "fresh-prior" if suffix else "prior"
        assert all(expected_split in manifest.sizes for manifest in comparison.evaluations)
        assert ("appendix G" in replication.reports[baseline].read_text("utf-8")) == bool(suffix)
        assert comparison.names == (baseline, "lqet")
        assert list(comparison.by_seed["seed"].unique()) == seeds
        rows = comparison.by_seed.query("set == 'iid' and metric == 'update_rmse'")
        for seed in seeds:
            directory = replication.directory / f"evaluations/{baseline}-{seed}{suffix}-quick"
            expected = read_metric_values(directory)["iid", "update_rmse"]
            assert rows["baseline"][rows["seed"] == seed].item() == pytest.approx(expected)

    assert len(list((replication.directory / "adapters").iterdir())) == 5
    options |= {"seeds": [5], "reuse": [replication.directory], "out": "reused"}
    reused = replicate("cpu", tiny_overrides, **options)
    assert not (reused.directory / "evaluations").exists()
    assert reused.comparisons["all-views"].effects.equals(comparison.effects)

    with pytest.raises(InputError, match="holds another study"):
        replicate("cpu", tiny_overrides | {"lora.rank": 3}, out=replication.directory)


def test_the_stored_evaluations_reproduce_the_published_tables(relayloop, request):
    process = relayloop("replicate", "cpu", "--reuse", STORED_EVALUATIONS)
    assert process.returncode == 0, process.stderr
    assert not list(Path().rglob("adapters"))
    request.getfixturevalue("blank_figures")
    control_directories = [STORED_EVALUATIONS / name for name in ("all-views", "lqet")]
    control_process = relayloop("bench", "compare", *control_directories)
    output = " ".join((process.stdout + control_process.stdout).split())
    results_page = (STORED_EVALUATIONS.parent / "results.md").read_text("utf-8")
    task_only_directories = list_stored_seeds("task-only")
    lqet_directories = list_stored_seeds("lqet")
    main_comparison = bench.compare(task_only_directories, lqet_directories)
    control_comparison = bench.compare([STORED_EVALUATIONS / "all-views"], lqet_directories[:1])
    for comparison in (main_comparison, control_comparison):
        assert comparison.verdict in output
        effects = comparison.effects.set_index(["set", "metric"])
        assert "{baseline:.4f} {method:.4f}".format(**effects.loc[PRIMARY_ENDPOINTS[0]]) in output
        for key in PUBLISHED_METRICS:
            assert "| {baseline:.4f} | {method:.4f} |".format(**effects.loc[key]) in results_page
    for seed, directories in enumerate(zip(task_only_directories, lqet_directories, strict=True)):
        task_only, lqet = map(read_metric_values, directories)
        cells = [f"{task_only[key]:.4f} → {lqet[key]:.4f}" for key in PUBLISHED_METRICS]
        assert f"| {seed} | {' | '.join(cells)} |" in results_page


@pytest.fixture
def interrupted_training(monkeypatch):
    """Make training raise `KeyboardInterrupt` with the name of its objective."""

    def interrupt_training(config, values, **options):
        raise KeyboardInterrupt(values["objective"])

    monkeypatch.setattr("relayloop.cli.replication.train", interrupt_training)


@pytest.mark.usefixtures("interrupted_training")
def test_a_control_does_not_reuse_an_evaluation_on_the_standard_sets():
    with (
        pytest.warns(UserWarning, match="all-views was not evaluated on the fresh test sets"),
        pytest.raises(KeyboardInterrupt, match="all-views"),
    ):
        replicate("cpu", seeds=[0], controls=["all-views"], reuse=[STORED_EVALUATIONS])


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ('"precision": "float32"', '"precision": "bfloat16"'),
        ('"seed": 17,\n  "', '"seed": 1,\n  "'),
    ],
)
@pytest.mark.usefixtures("interrupted_training")
def test_an_evaluation_with_another_precision_or_seed_is_not_reused(original, replacement):
    shutil.copytree(STORED_EVALUATIONS, "stored")
    manifest_path = Path("stored/task-only/manifest.json")
    edited_manifest = manifest_path.read_text("utf-8").replace(original, replacement)
    manifest_path.write_text(edited_manifest, "utf-8")
    with pytest.raises(KeyboardInterrupt, match="task-only"):
        replicate("cpu", seeds=[0], reuse=["stored"])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--seed", 1, "--seed", 1], "each seed once"),
        (["--control", "allviews"], "all-views"),
        (["--set", "Seed=4"], "sets `seed` itself"),
        (["--reuse", "nowhere"], "no finished evaluation"),
        (["--workers", 0], "workers"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_output(relayloop, arguments, expected_message):
    process = relayloop("replicate", "cpu", *arguments)
    assert process.returncode == 2, process.stderr
    assert expected_message in process.stderr
    assert not list(Path().iterdir())
