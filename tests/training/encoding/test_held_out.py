"""Nothing that `split` or `--validation` holds out is in the training rows."""

import json
import re
from itertools import count

import pyarrow.parquet as pq
import pytest
from methods.teacher import shown, teacher
from transformers import AutoTokenizer

import synth

PASSAGE = {
    "en": "The Orchard{0} farm grows fruit{0} on a steep slope above the river. Pickers at the "
    "Orchard{0} farm start at dawn, and carry willow baskets down to press{0}.",
    "zh": "第{0}号果园在河边的陡坡上种植第{0}种水果。第{0}号果园的工人天一亮就开工，"
    "用柳条筐把果子背到山下的第{0}号榨汁房，再装船运往城里的集市。",
}
QUESTION = {"en": "What does the Orchard{0} farm grow?", "zh": "第{0}号果园种植什么？"}
FRUIT = {"en": "fruit{0}", "zh": "第{0}种水果"}


def chat(*texts, system=None, **columns):
    turns = [{"role": ("user", "assistant")[i % 2], "content": x} for i, x in enumerate(texts)]
    opening = [{"role": "system", "content": system}] if system else []
    return {"messages": opening + turns, **columns}


@pytest.fixture
def split(tmp_path, jsonl):
    """Gives the training and test records of rows, or of a path."""
    numbers = count()

    def sides(source, out=None, **options):
        out = tmp_path / (out or f"split{next(numbers)}")
        synth.split(jsonl(*source) if isinstance(source, list) else source, out=out, **options)
        return [list(synth.Run(out / "steps" / side).records()) for side in ("train", "test")]

    return sides


SAME_PROMPT = {
    "answers": lambda n, k: chat(f"Name city {n}.", f"{n} {k}"),
    "spellings": lambda n, k: chat((f"Name city {n}.", f"name  CITY {n}!")[k], f"{n} {k}"),
    "chinese": lambda n, k: chat((f"第{n}座城市叫什么？", f"第 {n} 座城市叫什么?")[k], f"{n} {k}"),
    "systems": lambda n, k: chat(f"Name city {n}.", f"{n} {k}", system=f"Be guide {k}."),
    "a longer chat": lambda n, k: chat(f"Name city {n}.", f"{n} 0", *["Sure?", "Yes."] * k),
    "given ids": lambda n, k: chat(f"Name city {n}.", f"{n} {k}", id=f"row-{n}-{k}"),
    "passages": lambda n, k: chat(f"Name city {n}.", f"{n} {k}", passage_id=f"p{n}-{k}"),
    "documents": lambda n, k: chat(f"Name city {n}.", f"{n} {k}", document=f"d{n}-{k}"),
    "a pair": lambda n, k: chat(f"Name city {n}.", f"{n} {k}", **[{}, {"rejected": "No."}][k]),
}


@pytest.mark.parametrize("by", ["passage", "document"])
@pytest.mark.parametrize("make", SAME_PROMPT.values(), ids=SAME_PROMPT)
def test_a_prompt_is_on_one_side_and_no_row_is_lost(split, make, by):
    sides = split([make(n, k) for n in range(40) for k in range(2)], test=0.3, by=by)
    train, test = ({one.answer.split()[0] for one in side} for side in sides)
    assert not train & test and 4 <= len(test) <= 22 and sum(map(len, sides)) == 80


def test_chats_that_only_open_alike_are_still_divided(split):
    train, test = split([chat("Hi", "Hello.", f"Name city {n}.", "A") for n in range(60)], test=0.3)
    assert len(train) + len(test) == 60 and 8 <= len(test) <= 30


def test_a_prompt_that_every_passage_has_leaves_one_side(split):
    rows = [
        chat(asked, "A", passage_id=f"p{n}")
        for n in range(40)
        for asked in ("What is this about?", f"Name city {n}.")
    ]
    train, test = split(rows, test=0.3)
    assert not {one.prompt for one in train} & {one.prompt for one in test}
    assert sum("city" in one.prompt for one in train + test) == 40 and len(test) >= 4


def test_later_rows_follow_the_side_that_their_prompt_has(split, tmp_path):
    def rows(name):
        return [chat(f"Name city {n}.", name, passage_id=f"{name}{n}") for n in range(40)]

    _, test = split(rows("a"), out="first", test=0.3)
    train, later = split(rows("b"), like=tmp_path / "first")
    assert [x.prompt for x in later] == [x.prompt for x in test] and len(train + later) == 40


def test_validation_shares_no_prompt(encoded, tiny):
    rows = [chat(f"Name city {n}.", f"City {k}.") for n in range(30) for k in "ab"]
    run, decode = encoded(*rows, validation=0.3), AutoTokenizer.from_pretrained(tiny).batch_decode
    train, test = (
        set(re.findall(r"city \d+", "".join(decode(pq.read_table(file)["input_ids"].to_pylist()))))
        for file in (run.path / "data.parquet", run.path / "validation.parquet")
    )
    assert not train & test and len(train | test) == 30


@pytest.fixture(params=["en", "zh"])
def raft(request, serve, tmp_path):
    """A RAFT run on 30 passages, with `passages` as their texts."""
    lang, corpus = request.param, tmp_path / "asked.jsonl"
    rows = [
        chat(
            QUESTION[lang].format(n),
            FRUIT[lang].format(n),
            title=f"Farm {n}",
            passage=(text := PASSAGE[lang].format(n)),
            evidence=re.split("(?<=[.。])", text)[0],
            short_answer=FRUIT[lang].format(n),
        )
        for n in range(10, 40)
    ]
    corpus.write_text("".join(json.dumps(row) + "\n" for row in rows))
    model = synth.Model(base_url=serve(teacher(answer=lambda body: shown(body, "Text"))).url)
    run = synth.generate("raft", corpus=corpus, model=model, lang=lang, out=tmp_path / "raft")
    run.passages = [row["passage"] for row in rows]
    assert run.kept == 30
    return run


@pytest.mark.parametrize("by", ["passage", "document", "family", "question"])
def test_no_test_passage_is_a_distractor_in_training(raft, split, by):
    train, test = split(raft.path, test=0.3, by=by)
    before = {one.id: one for one in raft.records()}
    assert len(train) + len(test) == 30 and all(one == before[one.id] for one in test)
    for one in train:
        assert not any(x.meta.extra["passage"] in one.prompt for x in test)
        assert not any(x.meta.extra["title"] in one.prompt for x in test)
        assert sum(text in one.prompt for text in raft.passages) == 4
        assert (one.meta.extra["passage"] in one.prompt) == one.meta.extra["has_passage"]
        assert one.prompt.endswith(one.meta.extra["question"])
        assert one.answer == before[one.id].answer


def test_a_passage_whose_rows_come_later_is_no_distractor_either(raft, split, tmp_path):
    rows = [one.to_row() for one in raft.records()]
    train, _ = split(rows[:20], out="first", test=0.4)
    _, later = split(rows[20:], like=tmp_path / "first")
    assert later and not any(x.meta.extra["passage"] in y.prompt for x in later for y in train)


def test_no_validation_passage_is_a_distractor_in_training(raft, tiny, tmp_path):
    run = synth.encode(raft, tokenizer=tiny, validation=0.3, out=tmp_path / "encoded")
    held = pq.read_table(run.path / "validation.parquet")["id"].to_pylist()
    rows = pq.read_table(run.path / "data.parquet")["input_ids"].to_pylist()
    trained = "".join(AutoTokenizer.from_pretrained(tiny).batch_decode(rows))
    passages = [one.meta.extra["passage"] for one in raft.records() if one.id in held]
    assert run.kept == 30 and passages and not any(text in trained for text in passages)
    assert sum(map(trained.count, raft.passages)) == 4 * len(rows)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_distractors_in_a_layout_of_your_own_are_exchanged(split, lang):
    texts = [PASSAGE[lang].format(n) for n in range(10, 40)]
    rows = [
        chat("".join(f"<doc>{texts[n - k]}</doc>" for k in range(3)) + f"Q{n}?", "A", passage=text)
        for n, text in enumerate(texts)
    ]
    train, test = split(rows, test=0.3)
    assert len(train) + len(test) == 30
    for one in train:
        assert not any(x.meta.extra["passage"] in one.prompt for x in test)
        assert sum(f"<doc>{text}</doc>" in one.prompt for text in texts) == 3


def test_a_document_in_training_loses_its_test_passages(split, tmp_path, jsonl):
    texts = [PASSAGE["en"].format(n) for n in range(10, 40)]
    rows = [chat(f"Q{n}?", "A", passage=text) for n, text in enumerate(texts)]
    train, test = split([*rows, {"text": "\n\n".join(texts)}], test=0.3)
    (book,) = (one for one in train if isinstance(one, synth.Document))
    held = {one.meta.extra["passage"] for one in test}
    assert all((text in book.text) != (text in held) for text in texts)
