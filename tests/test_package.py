"""The import structure, and the package as users install it."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path
from types import ModuleType

import networkx as nx
import pytest

ROOT = Path(__file__).parents[1]
ALLOWED_IMPORTS = {
    "common": {"common"},
    "bench": {"common", "bench"},
    "scenarios": set(),
    "models": {"common", "bench", "models"},
    "execution": {"common", "bench", "models", "execution"},
    "train": {"common", "bench", "models", "execution", "train"},
    "sim": {"common", "bench", "models", "execution", "scenarios", "sim"},
    "cli": {"common", "bench", "models", "execution", "scenarios", "sim", "train", "cli"},
}


def list_source_files():
    return [path for package in ALLOWED_IMPORTS for path in (ROOT / package).rglob("*.py")]


def get_module_name(path):
    parts = ["relayloop", *path.relative_to(ROOT).with_suffix("").parts]
    return ".".join(parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def import_graph():
    """Every import between modules, those in functions and under TYPE_CHECKING included."""
    paths = {get_module_name(path): path for path in list_source_files()}
    graph = nx.DiGraph()
    for module, path in paths.items():
        source = path.read_text("utf-8")
        if (stub_path := path.with_suffix(".pyi")).exists():  # a package's lazy imports
            stub = stub_path.read_text("utf-8").replace("from . ", f"from {module} ")
            source += stub.replace("from .", f"from {module}.")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                graph.add_edges_from((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    graph.add_edge(module, submodule if submodule in paths else node.module)
    return graph.subgraph(paths)


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {get_module_name(path.with_name("__init__.py")) for path in list_source_files()}
    assert set(listed) == packages


def test_packages_import_only_lower_layers(import_graph):
    assert import_graph.has_edge("relayloop.sim.model", "relayloop.models.loading")
    violations = [
        (importer, imported)
        for importer, imported in import_graph.edges
        if imported.split(".")[1] not in ALLOWED_IMPORTS[importer.split(".")[1]]
    ]
    assert violations == []


def test_no_import_cycle_exists_between_modules(import_graph):
    assert next(nx.simple_cycles(import_graph), None) is None


@pytest.mark.parametrize("name", ["bench", "sim", "cli.figures", "cli.reports"])
def test_each_lazy_export_is_the_object_that_type_checkers_see(name):
    package = import_module(f"relayloop.{name}")
    *_, names = ast.parse(Path(package.__file__).with_suffix(".pyi").read_bytes()).body
    assert sorted(package.__all__) == sorted(ast.literal_eval(names.value))
    for export in set(package.__all__) - {"lineage"}:
        assert not isinstance(getattr(package, export), ModuleType), export


def test_torch_is_imported_only_to_load_a_model():
    imports = [f"from relayloop.{package} import *" for package in ("bench", "sim", "train")]
    program = "; ".join(["import sys", *imports, "print('torch' in sys.modules)"])
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.stdout == "False\n", process.stderr


def test_the_wheel_runs_the_demo_beside_a_users_own_models_and_train():
    for package in ALLOWED_IMPORTS:
        shutil.copytree(ROOT / package, Path("source", package))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--no-compile", "--target", "site", "./source"], check=True)
    shutil.rmtree("source")
    Path("models").mkdir()
    Path("train.py").write_text("raise SystemExit('the wrong train')")
    program = "import relayloop.cli as cli; print(cli.__file__); cli.main.main()"
    options = ["run", "demo", "--set", "world.count=1", "--set", "rounds=1", "--set", "model=lqet"]
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    process = subprocess.run(
        [sys.executable, "-c", program, *options], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert Path(process.stdout.splitlines()[0]).is_relative_to(Path("site").resolve())
    assert Path("results/demo/report.html").exists()
