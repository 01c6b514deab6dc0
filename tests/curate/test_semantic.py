"""Embeddings follow their model, and a repeat's cosine follows the model and the rows."""

import json
import shutil

import numpy as np
import pytest

import synth
from synth.text.embeddings import Embedder

E5 = "intfloat/e5-small-v2"
ACCOUNT = [
    "How do I reset my password?",
    "How do I delete my account?",
    "reset my password",
    "delete my account",
]
STEPS = "Open the settings page, choose the entry that you need, and follow the steps there."


def rows(requests, answers=None):
    answers = answers or [STEPS] * len(requests)
    return [{"prompt": x, "output": y} for x, y in zip(requests, answers, strict=True)]


@pytest.fixture
def kept(tmp_path):
    def run(source, **options):
        done = synth.filter(source, out=tmp_path / "run", semantic_dedup=True, **options)
        assert set(done.manifest.counts.reasons) <= {"semantic_duplicate"}
        return [row.prompt for row in done.records()]

    return run


@pytest.mark.model
def test_a_model_with_high_cosines_keeps_other_requests(kept, tmp_path):
    source = rows([*ACCOUNT[:2], "How can I reset my password?"])
    assert kept(source, embedding_model=E5) == ACCOUNT[:2]
    assert kept(source, embedding_model=E5, similarity=0.8) == ACCOUNT[:1]
    options = {"n": 9, "by": "random", "diverse": True, "embedding_model": E5}
    run = synth.select(rows([*ACCOUNT[2:], "Reset my password."]), out=tmp_path / "a", **options)
    assert sorted(x.prompt.lower()[:5] for x in run.records()) == ["delet", "reset"]
    assert 0.96 < run.manifest.stats["similarity"] < 0.99


@pytest.mark.model
def test_a_model_that_cannot_read_the_rows_is_refused(kept):
    chinese = ["如何申请退货", "如何申请换货"]
    with pytest.raises(synth.SynthError, match="cannot tell Chinese requests apart"):
        kept(rows(chinese), embedding_model=E5)
    among_many = [f"Name thing {at}." for at in range(120)] + chinese
    answers = [STEPS] * 120 + ["请在订单页提交申请。"] * 2
    assert kept(rows(among_many, answers), embedding_model=E5) == among_many


@pytest.mark.model
def test_pooling_and_prefix_are_the_models_own(tmp_path):
    from huggingface_hub import hf_hub_download
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(E5), AutoModel.from_pretrained(E5)

    def states(text):
        return model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach().numpy()

    def assert_same(embedder, vector):
        assert embedder(["tides"])[0] == pytest.approx(vector / np.linalg.norm(vector), abs=1e-4)

    assert_same(Embedder(E5), states("query: tides").mean(0))
    tokenizer.save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    shutil.copy(hf_hub_download(E5, "modules.json"), tmp_path)
    (tmp_path / "1_Pooling").mkdir()
    pooling = {"word_embedding_dimension": 384, "pooling_mode_cls_token": True}
    pooling["pooling_mode_mean_tokens"] = False
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (tmp_path / "config_sentence_transformers.json").write_text('{"prompts": {"STS": "like: "}}')
    assert_same(Embedder(str(tmp_path)), states("like: tides")[0])


@pytest.mark.model
def test_shared_text_answers_and_language_keep_rows_apart(kept):
    task = (
        "You work in the housing office of a large city. Read the note that a tenant has sent to "
        "the office, think about which of our teams should see it, and reply with one label.\n"
    )
    zh_task = "你在一家物业公司的办公室工作。请阅读租户发来的留言，"
    zh_task += "想一想该交给哪个部门，然后只回复一个类别。\n"
    notes = ["The tap drips", "The door sticks", "The lift is stuck"]
    distinct = [
        *((task + note, "repair") for note in notes),
        *((zh_task + note, "维修") for note in ("水龙头漏水", "房门关不上", "电梯坏了")),
        ("Is the pool open on Sundays?", "Yes, it is open all day long."),
        ("Is the pool open on a Sunday?", "No, it is shut all day long."),
        ("Rate this: the soup was good", "positive"),
        ("Rate this: the soup was so good", "very positive"),
        ("What is the capital of Peru?", "Lima"),
        ("秘鲁的首都是哪里？", "Lima"),
    ]
    copies = [(task + "The lift has got stuck", "repair"), ("What is Peru's capital?", "Lima.")]
    assert kept(rows(*zip(*distinct, *copies, strict=True))) == [asked for asked, _ in distinct]


@pytest.mark.parametrize("count", [3, 80])
@pytest.mark.parametrize("common", [0, 2, 5])
def test_own_vectors_repeat_by_their_own_spread(tmp_path, count, common):
    """With `common`, all vectors lean one way, so that unrelated ones reach a cosine of 0.96."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((count, 256))
    vectors[-1] = vectors[0] + rng.standard_normal(256) / 10
    np.save(tmp_path / "v.npy", vectors + common)
    source = [{"prompt": "Ask.", "output": "So.", "score": -at} for at in range(count)]
    run = synth.select(source, n=99, diverse=True, vectors=tmp_path / "v.npy", out=tmp_path / "run")
    assert [drop.record.meta.extra["score"] for drop in run.rejections()] == [1 - count]
