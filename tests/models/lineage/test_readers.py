import numpy as np
import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification

from relayloop.bench import InputError
from relayloop.bench.lineage import Post, audit_posts, read_posts
from relayloop.common.progress import ignore_progress
from relayloop.models.lineage import load_reader, pretrained

TEXTS = ["The bridge has a wide crack in its deck.", "Buns for sale.", "The span is fractured."]


@pytest.fixture
def entailment_model(monkeypatch, tmp_path):
    """A small random classifier in place of the entailment model, and its tokenizer."""
    tokenizer, _ = pretrained._load_checkpoint(pretrained._ENCODER)
    labels = dict(enumerate(["neutral", "contradiction", "entailment"]))
    config = BertConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        initializer_range=0.3,
        id2label=labels,
        label2id={label: index for index, label in labels.items()},
    )
    torch.manual_seed(0)
    model = BertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    checkpoint = pretrained._ENTAILMENT_MODEL._replace(name=str(tmp_path / "model"), revision=None)
    monkeypatch.setattr(pretrained, "_ENTAILMENT_MODEL", checkpoint)
    return tokenizer, model


def test_embeddings_follow_meaning_and_ignore_the_batch():
    embeddings = pretrained.embed_texts(TEXTS, ignore_progress)
    assert embeddings[0] @ embeddings[2] > embeddings[0] @ embeddings[1] + 0.2
    alone = pretrained.embed_texts(TEXTS[1:2], ignore_progress)
    assert embeddings[1] == pytest.approx(alone[0], abs=1e-5)


def test_entailment_scores_equal_plain_transformers(entailment_model):
    tokenizer, model = entailment_model
    scores = pretrained.score_entailment(TEXTS, "It is cracked.", ignore_progress)
    for text, row in zip(TEXTS, scores, strict=True):
        inputs = tokenizer(text, "It is cracked.", return_tensors="pt")
        neutral, contradiction, entailment = model(**inputs).logits[0].tolist()
        assert row == pytest.approx([entailment - neutral, contradiction - neutral], abs=1e-5)


@pytest.mark.usefixtures("entailment_model")
def test_the_encoder_finds_the_four_observations_in_the_news(data):
    audit = audit_posts(read_posts(data / "audit/news-raw.csv"), load_reader())
    observation_ids = [p.id for p in audit.proposals if p.kind == "observation"]
    assert observation_ids == ["P1", "P10", "P11", "P12"]


def test_too_many_posts_are_rejected_before_any_is_read():
    with pytest.raises(InputError, match="add --lineage-only"):
        load_reader().read_posts([Post("a", "Ava", "Hello")] * 20_001, None)


@pytest.mark.filterwarnings("ignore:with readout")
def test_a_local_language_model_reads_each_post_independently(tiny):
    with pytest.warns(UserWarning, match="cannot tell"):
        reader = load_reader(tiny(), readout="logits", cache=False)
    posts = [Post(str(index), "Ava", text) for index, text in enumerate(TEXTS)]
    readings = reader.read_posts(posts, "Is it cracked?")
    assert len(np.unique([readings.first_hand, readings.relevant, readings.stance])) == 9
    assert reader.read_posts(posts[1:2], None).first_hand == pytest.approx(readings.first_hand[1])
