"""The examples and published numbers in docstrings, the README and docs/."""

import doctest
import json
import re
import tomllib
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jsonschema import Draft202012Validator
from matplotlib import pyplot

from perf.api_reference import render_api_reference
from perf.doc_figures import DEMO_GUIDE, DEMO_KEY_COLUMNS, DEMO_RUNS_PATH
from perf.manual_pages import GUIDES, find_final_figure, parse_code_blocks, run_examples
from relayloop import bench, sim
from relayloop.cli.reports import simulation, write_report
from relayloop.models.adapters.card import find_adapter
from relayloop.scenarios import SCENARIOS
from relayloop.sim.endpoints.definitions import ENDPOINTS
from relayloop.train import load_config

ROOT = Path(__file__).parents[1]
EVALUATIONS = ROOT / "docs/evaluations"
PAGES = sorted((ROOT / "docs").rglob("*.md"))
LINK_PATTERN = re.compile(r"\]\(([^)#:]*)#?([^):]*)\)")
# Excludes digits in names, such as float32, SmolLM2-135M and Zen 5.
NUMBER_PATTERN = re.compile(r"(?<![\w.,])(?<!\w-)(?<!Zen )\d(?:,?\d)*(?:\.\d+)?(?!\w)")
MODULES_WITH_DOCTESTS = [
    ".".join(["relayloop", *path.relative_to(ROOT).with_suffix("").parts])
    for package in ("bench", "cli", "common", "execution", "models", "sim", "train")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def list_code_blocks(page, language):
    blocks = parse_code_blocks(read_page(page))
    return [code for block_language, code in blocks if block_language == language]


def split_sections(page):
    """Return the text of each section of `page`, without its subsections, by GitHub's anchor."""
    prose = re.sub(r"^```.*?^```", "", read_page(page), flags=re.DOTALL | re.MULTILINE)
    _, *parts = re.split(r"^#+ (.*)", prose, flags=re.MULTILINE)
    sections = {}
    counts = Counter()
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        anchor = re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))
        sections[f"{anchor}-{counts[anchor]}" if counts[anchor] else anchor] = text
        counts[anchor] += 1
    return sections


def list_numbers(text):
    return [number.replace(",", "") for number in NUMBER_PATTERN.findall(text)]


def list_unsourced_numbers(copy, source):
    """Return the numbers of `copy` that do not round from those of `source`, in the same order."""
    remaining_values = map(float, list_numbers(source))
    unsourced_numbers = []
    for number in list_numbers(copy):
        decimals = len(number.partition(".")[2])
        # An integer is a count, so it must be equal.
        tolerance = 0.501 * 10**-decimals if decimals else 0
        if not any(abs(value - float(number)) <= tolerance for value in remaining_values):
            unsourced_numbers.append(number)
    return unsourced_numbers


def list_agent_rows(page):
    return re.findall(r"^\| `([\w-]+)` \| [^|]+ \| (.+) \|$", read_page(page), re.MULTILINE)


def count_adapter_bytes(adapter):
    return sum(path.stat().st_size for path in adapter.directory.iterdir())


@pytest.fixture
def run_page(relayloop, monkeypatch):
    """A function that runs a page's examples, after replacing some of their text.

    `relayloop run` does not render its report, which would take most of the time.
    """
    monkeypatch.setattr(simulation, "write_simulation_report", lambda results: "report.html")

    def run_page_examples(page, replacements=None):
        text = read_page(page)
        for old, new in (replacements or {}).items():
            assert old in text
            text = text.replace(old, new)
        return run_examples(text, relayloop)

    yield run_page_examples
    pyplot.close("all")


@pytest.fixture
def run_guide(run_page):
    """A function that runs a guide, checks its output and its figure, and returns its result."""

    def run_and_check_guide(name, replacements=None):
        guide = ROOT / f"docs/guides/{name}.md"
        result = run_page(guide, replacements)
        for expected_output in list_code_blocks(guide, "text"):
            assert expected_output in result.output
        assert Path(find_final_figure(guide).name).exists()
        return result

    return run_and_check_guide


@pytest.mark.parametrize("module", MODULES_WITH_DOCTESTS)
def test_examples_in_docstrings_pass(module):
    failed_count, attempted_count = doctest.testmod(import_module(module))
    assert failed_count == 0
    assert attempted_count > 0


def test_the_python_page_runs(run_page):
    namespace, _ = run_page("docs/python.md")
    assert (namespace["results"].directory / "report.html").exists()


def test_the_plugins_page_runs(run_page):
    namespace, _ = run_page("docs/plugins.md")
    assert namespace["results"].summary["human_relays"].nunique() > 1


@pytest.mark.filterwarnings("ignore:The `iterations` keyword")
def test_the_mesa_page_runs(run_page):
    namespace, _ = run_page("docs/mesa.md")
    assert list(namespace["model"].members)[-3:] == ["people-2", "people-3", "people-4"]
    assert namespace["runs"].groupby("trust.initial")["feedback_drift"].nunique().min() > 1
    assert Path("run.graphml").exists()


def test_the_words_page_runs(run_page):
    namespace, _ = run_page("docs/words.md")
    _, _, lost, inferred = namespace["results"].summary["lineage_error"]
    assert inferred < lost / 2


def test_the_retraining_page_runs_on_a_tiny_model(run_page, tiny):
    replacements = {"HuggingFaceTB/SmolLM2-135M-Instruct": str(tiny())}
    namespace, _ = run_page("docs/retraining.md", replacements)
    assert namespace["comparison"].summary["signed_bias"].nunique() == 3


def test_the_tutorial_runs(run_page):
    # The next test runs the demo with its language models.
    replacements = {"run demo\n": "run demo --set model=exact\n", "replicates=10": "replicates=2"}
    namespace, _ = run_page("docs/tutorial.md", replacements)
    assert (namespace["gains"]["human_relays"] >= 0).all()
    assert Path("relays.pdf").exists()
    assert write_report("results/lost-citations").exists()


def test_the_agents_guide_reproduces_the_stored_runs_of_its_first_families(run_guide):
    namespace, _ = run_guide("compare-agents", {"run demo\n": "run demo --set world.count=2\n"})
    assert len(namespace["pair"]) == 2
    runs = namespace["results"].runs.set_index(DEMO_KEY_COLUMNS)
    assert len(runs) == 5 * 2 * 2
    expected = pd.read_csv(DEMO_RUNS_PATH, index_col=DEMO_KEY_COLUMNS).loc[runs.index]
    assert runs[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)


def test_the_published_demo_table_pools_the_stored_runs():
    stored_runs = pd.read_csv(DEMO_RUNS_PATH)
    assert len(stored_runs) == sim.estimate(sim.load_study("demo")).runs
    expected_rows = []
    for model, runs in stored_runs.query("`trust.initial` == 0.8").groupby("model", sort=False):
        drift, error = runs[["feedback_drift", "initial_mae"]].mean()
        slope = np.average(runs["update_slope"], weights=runs["update_weight"])
        expected_rows.append((model, f"{drift:z.2f} | {slope:z.2f} | {error:z.2f}"))
    assert list_agent_rows(DEMO_GUIDE) == expected_rows
    assert list_agent_rows("README.md") == [row for row in expected_rows if row[0] != "base"]


@pytest.mark.parametrize("name", ["compare-trust-rules", "data-incest", "fit-rule", "sweep-trust"])
def test_a_guide_shows_the_output_of_its_commands(run_guide, name):
    assert list_code_blocks(f"docs/guides/{name}.md", "text")
    run_guide(name)


def test_every_guide_ends_in_a_small_figure():
    assert len(GUIDES) >= 7
    for guide in GUIDES:
        assert find_final_figure(guide).stat().st_size < 100_000, guide.name


def test_the_planning_page_runs(run_page):
    namespace, output = run_page("docs/planning.md")
    assert f"--set world.count={namespace['overrides']['world.count']}" in output


def test_the_audit_guide_shows_the_whole_output_of_its_commands(run_guide):
    _, output = run_guide("audit-transcript")
    [expected_output] = list_code_blocks("docs/guides/audit-transcript.md", "text")
    assert output.strip() == expected_output.strip()


def test_the_python_example_of_the_inference_page_runs():
    namespace = {}
    exec(list_code_blocks("docs/inference.md", "python")[0], namespace)
    assert [proposal.cites for proposal in namespace["proposals"]] == [(), ("a",)]


def test_the_weighting_page_runs(run_page):
    # tests/sim/benchmarks/test_weighting.py runs the study of `my_service`.
    service_command = list_code_blocks("docs/weighting.md", "sh")[1].splitlines(keepends=True)[0]
    run_page("docs/weighting.md", {"scaled:2.4": "scaled:2.4 --quick", service_command: ""})
    slopes = sim.read_results("results/demo").summary["update_slope"]
    assert list(slopes) == pytest.approx([0.5, 0.5])


def test_the_echo_guide_shows_the_output_of_its_examples(run_guide):
    namespace, _ = run_guide("test-echoes")
    worths = namespace["study"].summary.set_index("cue")["worth"]
    assert list(worths) == pytest.approx([1, 1, 0, 1, 1])
    example_lines = list_code_blocks("docs/guides/test-echoes.md", "python")[0].splitlines()
    assert len(list(filter(None, example_lines))) <= 10


def test_the_documented_scenarios_run(server):
    # A block that starts with a file name is run by the test of its page.
    blocks = [text for page in PAGES for text in list_code_blocks(page, "toml")]
    examples = [text for text in blocks if not re.match(r"# \w+\.toml\n", text)]
    assert examples
    for index, text in enumerate(examples):
        path = Path(f"{index}.toml")
        path.write_text(text.replace("http://localhost:8000/v1", server.url))
        scenario = tomllib.loads(text)
        overrides = {key: 2 for key in ("replicates", "episodes") if key in scenario}
        if "world" not in scenario:
            overrides["world.count"] = 2
        assert len(sim.run(path, overrides).beliefs) > 0


def test_the_api_page_is_generated_from_the_docstrings():
    assert render_api_reference() == read_page("docs/api.md")


def test_the_reference_page_is_generated_from_the_schema(relayloop):
    assert relayloop("schema", "--markdown").stdout == read_page("docs/reference.md")


def test_the_json_schema_accepts_valid_scenarios_and_rejects_invalid_ones(relayloop):
    schema = json.loads(relayloop("schema").stdout)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    valid_texts = [path.read_text() for path in SCENARIOS.values()]
    for page in PAGES:
        valid_texts += list_code_blocks(page, "toml")
    for text in valid_texts:
        validator.validate(tomllib.loads(text))
    for text in [
        "round = 3",
        "rounds = -1",
        "trust.memory = 2",
        "trust.rule = 'x'",
        "show = ['x']",
    ]:
        assert not validator.is_valid(tomllib.loads(text)), text


def test_relative_links_and_their_anchors_exist():
    sections_by_page = {page: split_sections(page) for page in [ROOT / "README.md", *PAGES]}
    broken_links = []
    for page in sections_by_page:
        for file_name, anchor in LINK_PATTERN.findall(read_page(page)):
            target = (page.parent / file_name).resolve() if file_name else page
            if not target.exists() or (anchor and anchor not in sections_by_page[target]):
                broken_links.append((page.name, file_name, anchor))
    assert broken_links == []


def test_the_readme_links_to_every_page():
    linked_paths = {ROOT / name for name, _ in LINK_PATTERN.findall(read_page("README.md"))}
    assert [page.name for page in PAGES if page not in linked_paths] == []


@pytest.mark.parametrize("section", ["figures", "limits"])
def test_each_number_in_the_readme_is_in_the_section_that_it_links_to(section):
    _, *items = split_sections("README.md")[section].split("\n- ")
    numeric_items = [" ".join(item.split()) for item in items if list_numbers(item)]
    assert numeric_items
    for item in numeric_items:
        [(page, anchor)] = LINK_PATTERN.findall(item)
        source = split_sections(page)[anchor] if anchor else read_page(page)
        assert list_unsourced_numbers(item, source) == [], item


@pytest.mark.parametrize(
    ("copy", "expected"),
    [
        ("0.93 against 0.18, in 1,200 runs of SmolLM2-135M on Zen 3.", []),
        ("0.92 against 0.19", ["0.19"]),
        ("0.18 against 0.93", ["0.93"]),
        ("1 run", ["1"]),
    ],
)
def test_a_changed_or_exchanged_number_is_unsourced(copy, expected):
    assert list_unsourced_numbers(copy, "| 0.9250 | 0.1790 | 1200 |") == expected


def test_the_published_reading_results_match_the_bundled_reader():
    evaluation = bench.read_evaluation(EVALUATIONS / "reader")
    adapter = find_adapter("bundled:reader")
    pooled = evaluation.reading.set_index("set").loc["shifts"]
    expected_row = f"pooled | {pooled['reports']:,.0f} | {pooled['misread']:.0f} |"
    assert expected_row in read_page("docs/reader.md")
    assert evaluation.manifest.model.adapter_hash == adapter.compute_digest()
    assert adapter.card.config == load_config("reader").model_dump(mode="json")
    assert count_adapter_bytes(adapter) <= 5_000_000


@pytest.mark.parametrize("name", ["base", "task-only", "lqet", "reader"])
def test_a_published_weighting_slope_matches_its_stored_study(name):
    study = bench.read_weighting(EVALUATIONS / f"weighting-{name}")
    cell = "{slope:z.2f} [{slope_low:z.2f}, {slope_high:z.2f}]".format(**study.summary.iloc[0])
    assert cell.replace("-", "\N{MINUS SIGN}") in read_page("docs/weighting.md")
    description = study.manifest.models[0]
    if name == "reader":  # the weights of the other adapters in these studies are not shipped
        assert description.adapter_hash == find_adapter(description.adapter).compute_digest()


def test_the_documented_transcript_parses():
    [text] = list_code_blocks("docs/formats.md", "json")
    assert len(bench.parse_transcript(json.loads(text)).roots) == 2


def test_every_endpoint_is_defined_on_the_methods_page():
    page = read_page("docs/methods.md")
    assert [name for name in ENDPOINTS if f"`{name}`" not in page] == []
