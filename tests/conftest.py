import gc
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from relayloop.common.garbage_collection import pause_garbage_collection, reduce_garbage_collection

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Freeze what the test modules import, since each model load runs a full garbage collection."""
    reduce_garbage_collection()
    with pause_garbage_collection():
        result = yield
        gc.freeze()
    return result


@pytest.fixture(scope="session", autouse=True)
def _skip_disk_flushes():
    """Only a power failure could show whether a file was flushed, and each flush blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RELAYLOOP_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture
def example():
    """A transcript with a relay, a mixed report and an irrelevant one."""
    return {
        "question": "Is the valve open?",
        "prior": 0.65,
        "sources": {"Ava": {"correct": 8, "incorrect": 2}, "Scanner": {"reliability": 0.55}},
        "reports": [
            {"id": "R1", "author": "Ava", "observed": "yes"},
            {"id": "R2", "author": "Cleo", "cites": ["R1"]},
            {"id": "R3", "author": "Scanner", "cites": ["R2"], "observed": "no"},
            {"id": "R4", "author": "Ava", "observed": "no", "relevant": False},
        ],
    }


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A function that returns the directory of a small random model of some architecture."""
    from tests.tiny_models import save_tiny_model

    root = tmp_path_factory.mktemp("models")

    def get_model_directory(architecture="llama"):
        directory = root / architecture
        return directory if directory.exists() else save_tiny_model(architecture, directory)

    return get_model_directory


@pytest.fixture
def relayloop(capfd, monkeypatch):
    """A function that runs the command line in this process."""
    from relayloop.cli.main import main

    def run_command(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["relayloop", *map(str, arguments)])
        monkeypatch.setattr("warnings.formatwarning", None)
        with pytest.raises(SystemExit) as exit_info:
            main()
        return subprocess.CompletedProcess(arguments, exit_info.value.code, *capfd.readouterr())

    return run_command


@pytest.fixture
def blank_figures(monkeypatch):
    """Builds each figure but saves a blank one, for a report whose figures other tests render."""
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    original_savefig = Figure.savefig

    def save_blank_figure(figure, *arguments, **options):
        original_savefig(Figure(figsize=(0.1, 0.1)), *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", save_blank_figure)
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda engine, figure: None)


@pytest.fixture
def short_evaluations(monkeypatch):
    """Gives a quick evaluation 2 families of each set, for a test that needs no more."""
    monkeypatch.setattr("relayloop.sim.benchmarks.evaluation._QUICK_FAMILY_COUNT", 2)


@pytest.fixture
def server():
    from tests.mock_server import MockServer

    with MockServer() as mock_server:
        yield mock_server
        mock_server.shutdown()


@pytest.fixture
def gpu_attention_settings(monkeypatch):
    """Selects the attention kernel and the tile sizes of a GPU."""
    from relayloop.models.engine import attention, attention_plan

    monkeypatch.setattr(attention_plan, "CPU_COST_MODEL", attention_plan.GPU_COST_MODEL)
    monkeypatch.setattr(attention, "uses_matmul_kernel", lambda device: False)
