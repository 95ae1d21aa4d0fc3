import pytest

from relayloop.bench import InputError
from relayloop.models import load_scorer


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("not a hub id", {}, "cannot fetch the model"),
        ("./absent", {}, "does not exist"),
        ("exact", {"dtype": "nf4"}, "`dtype` is for language models"),
        ("a/b", {"dtype": "float8"}, "dtype: should be 'float32', 'float16', 'bfloat16' or 'nf4'"),
        ("a/b", {"adapter": "bundled:absent"}, "unknown adapter"),
        (None, {}, "set `name` to the language model's hub id or directory"),
    ],
)
def test_an_invalid_model_raises_an_error_that_names_the_cause(model, options, message):
    with pytest.raises(InputError, match=message):
        load_scorer(model, **options)
