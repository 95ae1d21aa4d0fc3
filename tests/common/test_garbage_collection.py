import gc

import pytest

from relayloop.common.garbage_collection import pause_garbage_collection


def test_a_pause_restores_the_previous_state_even_after_an_error():
    with pause_garbage_collection():
        with pause_garbage_collection():
            assert not gc.isenabled()
        assert not gc.isenabled()
    with pytest.raises(ZeroDivisionError), pause_garbage_collection():
        _ = 1 / 0
    assert gc.isenabled()
