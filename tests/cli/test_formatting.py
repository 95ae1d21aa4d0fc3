from hypothesis import given
from hypothesis import strategies as st

from relayloop.cli.formatting import format_levels, shorten_labels


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([0.1, 0.10001, 0.3, 0.1 + 0.2])))
def test_different_levels_have_different_texts(values):
    pairs = set(zip(map(repr, values), format_levels(values), strict=True))
    assert len(pairs) == len(dict(pairs)) == len({text for _, text in pairs})


@given(st.lists(st.text("ab \n", max_size=30)))
def test_shortened_labels_are_short_and_stay_different(suffixes):
    labels = [f"checkpoints/{suffix}" for suffix in suffixes]
    short_labels = shorten_labels(labels, 12)
    assert len(set(short_labels)) == len(set(labels))
    assert all(len(label) <= len("123456789012 #99") for label in short_labels)
