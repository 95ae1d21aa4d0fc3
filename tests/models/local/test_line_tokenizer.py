import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from relayloop.models.local.line_tokenizer import can_tokenize_by_line, tokenize_by_line
from tests.tiny_models import SMOLLM2_ID, create_tokenizer

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FRAGMENTS = ["\n", "\n", " ", "\r", ".", "'s", "a", "Yes", "12", "\N{EN DASH}", "é", "<|im_end|>"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)


def train_tokenizer(pre_tokenizer, normalizer=None):
    tokenizer = Tokenizer(models.BPE(unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.normalizer = normalizer
    corpus = [first + second + "\nYes" for first in FRAGMENTS for second in FRAGMENTS]
    trainer = trainers.BpeTrainer(special_tokens=["?"], show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)


@pytest.fixture(scope="module", params=["smollm2", "qwen"])
def tokenizer(request):
    if request.param == "smollm2":
        tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2_ID)
    else:
        tokenizer = train_tokenizer(pre_tokenizers.Split(Regex(QWEN_PATTERN), "isolated"))
    assert can_tokenize_by_line(tokenizer)
    return tokenizer


@given(st.lists(TEXTS, min_size=1, max_size=8))
def test_tokens_by_line_equal_those_of_the_whole_text(tokenizer, texts):
    expected = tokenizer(texts, add_special_tokens=False)["input_ids"]
    assert list(map(list, tokenize_by_line(tokenizer, texts))) == expected


def test_a_tokenizer_whose_lines_are_not_independent_is_detected():
    assert not can_tokenize_by_line(train_tokenizer(pre_tokenizers.Metaspace()))
    split_lines = pre_tokenizers.Split("\n", "isolated")
    assert not can_tokenize_by_line(train_tokenizer(split_lines, normalizers.Prepend("a")))
    for token in (AddedToken("x\ny"), AddedToken("word", lstrip=True)):
        tokenizer = create_tokenizer()
        assert can_tokenize_by_line(tokenizer)
        tokenizer.add_tokens([token])
        assert not can_tokenize_by_line(tokenizer)
