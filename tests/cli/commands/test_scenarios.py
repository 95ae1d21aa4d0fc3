import json
from pathlib import Path

import pandas as pd

EXPECTED_COLUMNS = {
    "runs": {"run", "model", "family", "trust.initial", "feedback_drift"},
    "beliefs": {"run", "round", "agent", "log_odds", "exact_log_odds"},
    "trust": {"run", "round", "agent", "toward", "trust", "relays"},
    "reports": {"run", "round", "id", "author", "cites", "observed", "states", "score", "text"},
}


def test_run_writes_the_documented_files_and_report_rebuilds_the_same_page(relayloop, data):
    process = relayloop(
        "run", data / "loop.toml", "--set", 'model=["exact", "naive"]', "--out", "out"
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert all(word in process.stdout for word in ("drift", "slope", "Initial", "out/report.html"))
    for table_name, columns in EXPECTED_COLUMNS.items():
        assert columns <= set(pd.read_parquet(f"out/{table_name}.parquet"))
    summary = pd.read_csv("out/summary.csv")
    assert list(summary["feedback_drift_high"] > 0) == [False, False, True, True]
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert (manifest["format"], manifest["scenario"]["relay"]["most"]) == (2, 3)

    report_path = Path("out/report.html")
    original_report = report_path.read_bytes()
    report_path.unlink()
    assert relayloop("report", "out").returncode == 0
    assert report_path.read_bytes() == original_report


def test_run_does_not_interpret_markup_in_a_model_name(relayloop):
    name = "=1+1 <script>$\\bad$ [/red]"
    Path("markup.toml").write_text(
        f"[world]\ncount = 2\n[models]\n'{name}'.kind = 'naive'\nb.kind = 'exact'"
    )
    process = relayloop("run", "markup.toml", "--out", "out")
    assert name in process.stdout
    assert "<script>" not in Path("out/report.html").read_text()
    assert pd.read_csv("out/summary.csv")["model"][0] == f"'{name}"
    assert pd.read_parquet("out/runs.parquet")["model"][0] == name


def test_list_prints_scenarios_presets_and_adapters(relayloop):
    output = relayloop("list").stdout
    assert all(name in output for name in ("paper-loop", "cpu", "bundled:lqet"))


def test_init_copies_a_valid_scenario_and_never_overwrites_a_file(relayloop):
    assert relayloop("init", "cascade").returncode == 0
    assert "Runs: 10,000" in relayloop("check", "cascade.toml").stdout
    Path("cascade.toml").write_text("edited")
    assert relayloop("init", "cascade").returncode == 2
    assert Path("cascade.toml").read_text() == "edited"


def test_a_study_with_episodes_is_reported_by_episode_and_exported(relayloop):
    settings = ["episodes=3", "replicates=2", "cast.assistant.audience=private"]
    settings += ["cast.assistant.switch.episode=2", "trust.rule=beta"]
    process = relayloop("run", "earned-trust", *(f"--set={text}" for text in settings))
    assert process.returncode == 0, process.stderr
    assert "turns unreliable" in process.stdout
    assert "switch" not in process.stdout  # the labels stand for the keys
    page = Path("results/earned-trust/report.html").read_text("utf-8")
    assert ["By episode" in page, "(episode 2)" in page, ", for people-5" in page] == [True] * 3
    assert Path("results/earned-trust/figures/episodes.png").exists()

    assert relayloop("export", "results/earned-trust").returncode == 0
    assert len(Path("judgments.jsonl").read_text().splitlines()) == 2 * 2 * 3 * 5
    assert relayloop("export", "results/earned-trust").returncode == 2


def test_run_leads_with_an_inert_key_and_then_the_headline(relayloop):
    Path("room.toml").write_text(
        """
        world.count = 7
        model = "naive"
        sweep = { threshold = [0.8, 0.9], "trust.initial" = [0.2, 0.8] }
        [headline]
        endpoint = "human_relays"
        condition = { threshold = 0.8, "trust.initial" = 0.2 }
        baseline = { "trust.initial" = 0.8 }
        """
    )
    process = relayloop("run", "room.toml", "--out", "out")
    inert_line, question, headline, *_ = process.stdout.splitlines()
    assert inert_line.startswith("threshold changed no belief of the models")
    relays = pd.read_csv("out/summary.csv")["human_relays"]
    assert question.endswith("between trust.initial = 0.2 and trust.initial = 0.8?")
    assert f"threshold = 0.8. The paired difference is {relays[0] - relays[1]:.3f}." in headline
    assert "needs at least 8 families, and this study has 7" in process.stdout
    html = Path("out/report.html").read_text()
    assert html.index(inert_line) < html.index(headline) < html.index("<nav")
