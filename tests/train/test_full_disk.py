"""A full disk stops training with one message, and the same command then finishes."""

import errno
from pathlib import Path

import pytest

from relayloop.common import atomic_write
from relayloop.train import train

FULL_DEVICE = Path("/dev/full")  # every write to it fails with ENOSPC


@pytest.mark.skipif(not FULL_DEVICE.exists(), reason="needs /dev/full")
def test_each_file_reports_a_full_disk_as_an_os_error_that_names_it(lora_overrides):
    overrides = lora_overrides | {"optimiser.updates": 1}
    for name in ("checkpoint.safetensors", "adapter_model.safetensors"):

        def fill_disk(stage, completed, total, name=name):
            temporary_path = atomic_write.get_temporary_path(Path("out", name))
            if not temporary_path.is_symlink():
                temporary_path.symlink_to(FULL_DEVICE)

        with pytest.raises(OSError, match=f"cannot write out/{name}: No space left") as error:
            train("cpu", overrides, out="out", progress=fill_disk)
        assert error.value.errno == errno.ENOSPC
    assert (train("cpu", overrides, out="out") / "adapter_model.safetensors").is_file()
