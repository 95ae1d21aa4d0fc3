import io
import shutil
from pathlib import Path

import pytest

from relayloop.common.validation import validate_data
from relayloop.models import ModelSpec
from relayloop.models.adapters.card import BUNDLED_ADAPTERS, CARD_FILE
from relayloop.models.resolution import resolve_model_spec
from tests.tiny_models import SMOLLM2_ID

PLUGIN_SOURCE = """
from pathlib import Path

Path("imported").touch()

def create_scorer(): ...
"""


@pytest.fixture
def opened_files(monkeypatch):
    """The names of the files that `open` and `pathlib` have opened."""
    names = []
    original_open = io.open

    def record_open(file, *args, **kwargs):
        names.append(Path(str(file)).name)
        return original_open(file, *args, **kwargs)

    monkeypatch.setattr("io.open", record_open)
    monkeypatch.setattr("builtins.open", record_open)
    return names


@pytest.mark.parametrize("adapter", ["bundled:reader", "./adapter"])
def test_an_adapter_card_is_read_by_resolution_and_not_by_validation(adapter, opened_files):
    shutil.copytree(BUNDLED_ADAPTERS["reader"], "adapter")
    opened_files.clear()
    spec = validate_data(ModelSpec, {"adapter": adapter})
    assert opened_files == []
    assert (spec.name, spec.readout) == (None, None)
    resolved_spec = resolve_model_spec(spec)
    assert opened_files == [CARD_FILE]
    assert (resolved_spec.name, resolved_spec.readout) == (SMOLLM2_ID, "read")


def test_a_plugin_is_imported_by_resolution_and_not_by_validation(opened_files):
    Path("plugin.py").write_text(PLUGIN_SOURCE)
    opened_files.clear()
    spec = validate_data(ModelSpec, {"kind": "plugin:create_scorer"})
    assert opened_files == []
    assert not Path("imported").exists()
    resolve_model_spec(spec)
    assert "plugin.py" in opened_files
    assert Path("imported").exists()
