"""The readers, parsers and algorithms under the methods."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth import Document, Rejection
from synth.checks.rules.grounding import unnamed_subject, unsupported_number
from synth.checks.rules.loops import loop
from synth.checks.rules.wording import missing_input
from synth.io.media.captions import read_captions
from synth.methods.shared.shuffling import shuffled
from synth.text.replies import user_turn

plain = st.text("abcxyz 问海", min_size=1).map(lambda text: f"w{text}w")


@given(st.dictionaries(st.text("abc", min_size=1), st.integers(0, 9)), st.integers(0, 5))
def test_the_deck_deals_each_part_once_and_an_addition_moves_nothing(sizes, seed):
    def dealt(names):
        def split(whole):
            return [Document(text=f"{whole.id} {n}") for n in range(sizes[whole.id])]

        wholes = [Document(id=name, text="") for name in names]
        return [part.text for part in shuffled(wholes, seed, split, lambda whole: len(whole.id))]

    order, fewer = dealt(sizes), list(sizes)[1:]
    assert sorted(order) == sorted(f"{name} {n}" for name in sizes for n in range(sizes[name]))
    assert dealt(fewer) == [text for text in order if text.split()[0] in fewer]


@pytest.mark.parametrize(
    ("answer", "source", "missing"),
    [
        ("It costs $1,200.", "a price of 1200 dollars", None),
        ("1. Wait 4 days.\n2. Go.", "wait four days", None),
        ("There are 23.", "twenty-three of them", None),
        ("About 1,500,000.", "1.5 million people", None),
        ("About 1.5 million.", "1,500,000 people", None),
        ("He had 6½ sacks.", "added 6½ sacks", None),
        ("The score was 24-10.", "a 24–10 lead", None),
        ("共有32000人。", "三万二千人", None),
        ("在2008年，共15次。", "二〇〇八年，十五次", None),
        ("重启需要９０秒。", "restarts in 90 seconds", None),
        ("收入为123万元。", "单位：万元 收入 123", None),
        ("It takes 9 seconds.", "restarts in 90 seconds", "9"),
        ("Use version 3.1.", "version 3.12", "3.1"),
        ("It has 1 port.", "someone has ports", "1"),
        ("About 5 billion.", "5 million", "5 billion"),
        ("共有3万人。", "共有3千人", "3万"),
        ("水温以九十度为宜。", "水温八十度", "九十"),
        ("浸泡两分钟，有三个好处，十分方便。", "浸泡2分钟", None),
        ("Wait five minutes.", "wait 2 minutes", "five"),
        ("There are three reasons to wait two minutes.", "wait 2 minutes", None),
    ],
)
def test_numbers(answer, source, missing):
    assert unsupported_number(answer, source) == missing


@given(st.lists(st.sampled_from([*"0159.,- 十万零两½²٣", "two", "million"])).map("".join))
def test_a_text_supports_its_own_numbers(text):
    assert unsupported_number(f"x {text}", f"x {text}") is None


@pytest.mark.parametrize(
    ("question", "title", "sound"),
    [
        ("How do I reset the X-200?", "Orla X200 manual", True),
        ("How do I reset the Orla?", "Orla X200 manual", False),
        ("What is a README?", "3.1 Top 10 tips", True),
        ("Who makes this product?", "", False),
        ("Where was he born?", "Nikola Tesla", False),
        ("Why was this decree issued?", "", False),
        ("Who issued the Malin decree, and was this ruling obeyed?", "", True),
        ("What does a kettle cost these days?", "", True),
        ("谁颁布了这些法令？", "", False),
        ("该产品的保修期多长？", "", False),
        ("该工程位于哪个省？", "", False),
        ("该怎么泡绿茶？", "", True),
        ("日本公司应该怎样报税？", "", True),
    ],
)
def test_subjects(question, title, sound):
    assert (unnamed_subject(question, title, "en" if question.isascii() else "zh") is None) == sound


def test_a_document_about_a_name_needs_a_name_in_its_questions():
    about = ("Orsova College", "en", "The school in Orsova runs the Malin clinic.")
    assert unnamed_subject("What is the clinic called?", *about)
    assert not unnamed_subject("Who runs the Malin clinic?", *about)
    assert not unnamed_subject("Why do leaves fall?", "Trees", "en", "In Orsova, trees shed.")


@given(
    plain,
    st.sampled_from(
        [
            *("{}", 'The user asked: "{}"', "The user likely asked: {}", "**User request:** {}"),
            *("**User:** {}", "Follow-up question: {}", "用户问的是：“{}”", "用户可能问了：{}"),
        ]
    ),
)
def test_a_user_turn_loses_its_lead_in(text, form):
    assert user_turn(form.format(text)) == text


COCO = {
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 1, "caption": "A cat. "}, {"image_id": 1, "caption": "一只猫"}],
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(COCO)),
        ("a.json", json.dumps(COCO, indent=2)),
        ("a.jsonl", '{"images": ["a.jpg"], "captions": ["A cat.", "一只猫"]}'),
        ("a.csv", "Image;Caption\na.jpg;A cat.\n\na.jpg;一只猫\n"),
        ("a.csv", "File name,Caption 1,Caption 2\na.jpg,A cat.,一只猫\n"),
    ],
)
def test_caption_files(name, text, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    (scene,) = read_captions(tmp_path / name)
    assert (scene.text, scene.meta.extra) == (
        "A cat.\n一只猫",
        {"media": "a.jpg", "medium": "image"},
    )


def test_bad_caption_rows_say_where_they_are(generate, tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"image": "a.jpg"}\n{"caption": "A cat."}\n{"image": \n')
    rows = list(read_captions(path))
    assert [row.reason for row in rows] == ["no_caption", "no_media", "invalid_json"]
    assert "a.jsonl, line 2" in rows[1].detail
    assert "There is no usable caption" in generate("caption-qa", "--captions", path).stderr


def test_real_coco(data):
    scenes = [row for row in read_captions(data / "captions") if not isinstance(row, Rejection)]
    assert len(scenes) == 79


STEP = "Rinse the filter under cold water"


@pytest.mark.parametrize(
    "answer",
    [
        f"1. {STEP}\n2. Soak it for ten minutes in vinegar\n3. {STEP}",
        "- Agree\n- Agree\n- Agree",
        "".join(f"{n}. Question {n}\n   - {STEP}\n" for n in range(4)),
        "".join(f"Day {n}\n- {STEP}\n" for n in range(4)),
        "```yaml\n" + f"- {STEP}\n" * 4 + "```",
    ],
    ids=["a step done again", "labels", "under outer items", "under headings", "code"],
)
def test_items_may_recur_without_being_padding(answer):
    assert loop(answer, "en") is None


@given(st.lists(st.integers(0, 5), max_size=8), st.sampled_from(["- ", "{}. ", "  {}、"]))
def test_a_list_is_padded_from_its_second_repeat(items, mark):
    answer = "\n".join(f"{mark.format(n)}{STEP} {item}" for n, item in enumerate(items))
    assert bool(loop(answer, "en")) == (len(items) - len(set(items)) > 1)


@pytest.mark.parametrize("kind", ["Python", "C++", "C#", "Node.js", "five-line"])
def test_an_input_is_missed_whatever_describes_it(kind):
    request = f"Explain the given {kind} function."
    assert missing_input(request, "en") == f"the given {kind} function"
    assert missing_input(f"{request}\n\nf(x)", "en") is None
