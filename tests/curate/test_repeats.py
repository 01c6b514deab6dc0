"""`dedup` drops a row only if it asks what another asked, and gets the same answer."""

import gzip
import json
import os
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synth

TASK = "Read the note that a tenant has sent to the housing office, and reply with its one label."
ZH_TASK = "请阅读租户发给物业办公室的留言，然后只回复它所属的那一个类别。"
NOTES = [("The tap drips", "repair"), ("The door sticks", "repair"), ("Rent went up", "billing")]
ZH_NOTES = [("水龙头漏水", "维修"), ("房门关不上", "维修"), ("房租涨了", "账单")]
PASSAGE = (
    "The harbour museum keeps boats, nets and charts from three centuries. It is open on weekdays "
    "and on Saturdays. Dogs and prams may be brought inside, and the cafe sells soup and cake."
)
STEPS = (
    "Unplug the kettle, fill it halfway with water and vinegar, leave it for an hour, and then "
    "rinse it twice before you boil anything that you mean to drink."
)
ZH_STEPS = (
    "先拔掉电源，倒入一半清水和白醋，静置一个小时，然后用清水反复冲洗两遍，再烧水饮用即可放心。"
)
CANNED = (
    "Thank you for writing to us about this item. One of our team will look at your order and "
    "answer you by the end of the next working day."
)


def chat(*turns, system="", **more):
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
    opening = [{"role": "system", "content": system}] if system else []
    return {"messages": opening + messages, **more}


def call(request, id="a", **arguments):
    calls = [{"id": id, "type": "function", "function": {"name": "rain", "arguments": arguments}}]
    answer = {"role": "assistant", "content": "", "tool_calls": calls}
    return {"messages": [*chat(request)["messages"], answer]}


@pytest.fixture
def kept(tmp_path):
    """The places of the rows that stay."""

    def saved(name, rows):
        (path := tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def run(rows, against=None):
        old = against and saved("old.jsonl", against)
        done = synth.dedup(saved("in.jsonl", rows), out=tmp_path / "run", against=old)
        return [int(row.meta.place.split()[1]) - 1 for row in done.records()]

    return run


LAYOUTS = {
    "columns": lambda task, note, label: {"instruction": task, "input": note, "output": label},
    "before": lambda task, note, label: chat(f"{task} {note}", label),
    "after": lambda task, note, label: chat(f"{note}\n{task}", label),
    "around": lambda task, note, label: chat(f"{task[:20]} {note} {task[20:]}", label),
    "system": lambda task, note, label: chat(note, label, system=task),
    "earlier turn": lambda task, note, label: chat(task, STEPS, note, label),
    "unanswered columns": lambda task, note, label: {"instruction": task, "input": note},
    "unanswered line": lambda task, note, label: chat(f"{task}\n\n{note}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("task", "notes"), [(TASK, NOTES), (ZH_TASK, ZH_NOTES)], ids=["en", "zh"])
def test_a_shared_instruction_does_not_count(kept, layout, task, notes):
    copy = (notes[0][0].lower() + "!", notes[0][1])
    assert kept([LAYOUTS[layout](task, *note) for note in [*notes, copy]]) == [0, 1, 2]


@pytest.mark.parametrize(
    "form",
    ["Label this note from a tenant: {}", "Say which office should deal with a note on {} now"],
)
def test_unanswered_prompts_from_one_template_stay(kept, form):
    things = ["taps", "rent", "keys", "noise", "bins", "mould", "Taps"]
    assert kept([form.format(thing) for thing in things]) == list(range(6))


DIFFERENT = {
    "subject": [
        ("What is the capital of France?", "Paris"),
        ("What is the capital of Spain?", "Madrid"),
    ],
    "subject zh": [("如何申请退货", "在订单页点退货。"), ("如何申请换货", "在订单页点换货。")],
    "one answer zh": [
        ("如何申请退货", "请在订单页提交申请。"),
        ("如何申请换货", "请在订单页提交申请。"),
    ],
    "label": [("Rate this: it was fine", "good"), ("Rate this: it was fine", "poor")],
    "degree": [("Rate this: it was fine", x) for x in ("positive", "very positive")],
    "grade": [("Mark my essay.", x) for x in ("A", "A-", "A+")],
    "tense": [
        ("Put into English: 我走", f"I {x} to the shop by the quay.") for x in ("walk", "walked")
    ],
    "ending": [(f"Part of speech: {x}", "noun") for x in ("plan", "plane", "planning")],
    "two characters": [(x, "名词") for x in ("牛奶", "奶牛")],
    "one answer for both": [(f"如何申请{x}货", f"退货或换货时，{ZH_STEPS}") for x in "退换"],
    "letter": [("Pick one.", f"{STEPS} So it is {x}") for x in "AB"],
    "verdict": [("Is it safe?", f"{STEPS} It is {x}.") for x in ("safe", "not safe")],
    "two poems": [("Write a line on rain.", x) for x in (STEPS, PASSAGE)],
    "yes": [(f"{PASSAGE}\nMay I bring {x}?", "Yes") for x in ("dogs", "prams")],
    "same value": [
        (f"In what year was the old harbour {x} built?", "1902") for x in ("wall", "inn")
    ],
    "narrower": [(f"When did the Orla Breeze {x}go on sale?", "2021") for x in ("", "mini ")],
    "number": [(f"How do I descale a kettle of {x} litres?", STEPS) for x in (1.5, 15)],
    "number zh": [(f"容量为{x}升的水壶怎么除垢？", ZH_STEPS) for x in "两三"],
    "name": [(f"How do I descale my new {x} kettle?", STEPS) for x in ("Orla", "Norvik")],
    "negation": [(f"What if the kettle is {x}made of steel?", STEPS) for x in ("", "not ")],
    "sign": [(f"Is it true that 2 {x} 2 makes 4?", "Yes") for x in "+*"],
    "order": [(f"Can a {x} beat a {y} at this game?", "No") for x, y in ["xy", "yx"]],
    "canned": [
        (f"I want to ask about the {x} that I bought", CANNED) for x in ("hat", "bag", "pen", "mug")
    ],
    "last turn": [
        ("How do I descale it?", STEPS, f"Is {x} safe?", "Yes") for x in ("soda", "lemon")
    ],
    "echo": [
        (f"How do I clean the {x} of the kettle?", f"{STEPS} {y}")
        for x, y in [("base", ""), ("lid", "Lid too.")]
    ],
}


@pytest.mark.parametrize("case", DIFFERENT)
def test_rows_that_differ_stay(kept, case):
    rows = [chat(*turns) for turns in DIFFERENT[case]]
    assert kept(rows + rows) == list(range(len(rows)))


SAME = {
    "polite": [("How do I change my PIN?", "pin"), ("Hi, how can I change the PIN?", "pin")],
    "polite zh": [("退货申请应该怎么提交？", "退货"), ("请问退货申请如何提交", "退货")],
    "synonym": [(f"How do I {x} a kettle with vinegar?", STEPS) for x in ("descale", "clean")],
    "synonym zh": [(f"怎么用白醋和清水{x}水垢？", ZH_STEPS) for x in ("去除", "清理")],
    "longer answer": [("How do I descale it?", x) for x in (STEPS, f"Sure. {STEPS}")],
    "moved clause": [
        ("In spring when should I prune the old pear?", "March"),
        ("When should I prune the old pear in spring?", "March"),
    ],
}


@pytest.mark.parametrize("case", SAME)
def test_a_rewording_goes_among_other_rows(kept, case):
    others = [chat(f"{TASK} {note}", label) for note, label in NOTES]
    assert kept(others + [chat(*turns) for turns in SAME[case]]) == [0, 1, 2, 3]


def test_system_prompts_and_calls_keep_rows_apart(kept):
    rows = [
        chat("Buy now, you fool", "yes", system=f"Is it {x}?") for x in ("spam", "rude", "spam")
    ]
    asked = "Will it rain in Paris at any time tomorrow?"
    rows += [call(asked, city="Paris", unit="mm"), call(asked, city="Paris", unit="in")]
    assert kept([*rows, call(asked, id="b", unit="mm", city="Paris")]) == [0, 1, 3, 4]


def test_against_follows_the_same_rule(kept):
    rows = [chat(f"{TASK} {note}", label) for note, label in NOTES]
    assert kept(rows, against=[rows[0], chat(f"{TASK} The lift is stuck", "repair")]) == [1, 2]
    assert kept(rows, against=[f"{TASK} {NOTES[1][0]}"]) == [0, 2]  # a test set has no answers


def test_bare_instructions_keep_the_papers_rule_beside_answered_rows(kept):
    rows = DIFFERENT["subject"]
    assert kept([asked for asked, _ in rows] + [chat(*turns) for turns in rows]) == [0, 2, 3]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.lists(st.sampled_from(["tap", "rent", "key", "bin", "水", "门", "7", "8"]), min_size=2),
    st.sampled_from([TASK, ZH_TASK, PASSAGE]),
)
def test_exactly_the_first_of_each_input_stays(tmp_path_factory, notes, task):
    folder = tmp_path_factory.mktemp("rows")
    rows = (json.dumps(chat(f"{task}\n{note}", "repair")) for note in notes)
    (folder / "in.jsonl").write_text("\n".join(rows))
    run = synth.dedup(folder / "in.jsonl", out=folder / "run")
    assert [row.prompt.split()[-1] for row in run.records()] == list(dict.fromkeys(notes))


@pytest.fixture
def data():
    if not (folder := os.environ.get("SYNTH_TEST_DATA")):
        pytest.skip("SYNTH_TEST_DATA is not set")
    return Path(folder)


@pytest.mark.parametrize(("task", "least"), [("banking", 290), ("weather_slots", 299)])
def test_a_real_task_keeps_its_rows_and_loses_their_copies(kept, data, task, least):
    description = json.loads((data / "tasks" / task / "task.json").read_bytes())["description"]
    lines = (data / "tasks" / task / "train.jsonl").read_bytes().splitlines()
    rows = [{"instruction": description, **json.loads(line)} for line in lines]
    places = kept(rows + [row | {"input": f"Please, {row['input'].lower()}"} for row in rows])
    assert len(places) >= least and max(places) < 300


@pytest.mark.slow
@pytest.mark.parametrize("lang", ["en", "zh"])
def test_real_bare_instructions_get_the_papers_decisions(kept, data, lang):
    from synth.text.rouge_pool import RougePool

    with gzip.open(data / f"instructions/alpaca_{lang}.jsonl.gz") as file:
        texts = [json.loads(line)["instruction"] for line in file]
    texts, pool = random.Random(0).sample(texts, 3000), RougePool()
    texts += [text[:-3] for text in texts[:100]]
    assert kept(texts) == [at for at, text in enumerate(texts) if not pool.admit(text, "")]


STOCK = "Please talk to your doctor or pharmacist before you take this medicine, because the risks "
STOCK += "depend on your dose, your history and the other medicines that you use."
STOCK_ZH = "您好，请在订单页面提交申请，我们的客服会在二十四小时内与您联系，感谢您的支持。"


@pytest.mark.parametrize(
    ("one", "other", "answer"),
    [
        ("Can I take ibuprofen while pregnant?", "Can I take warfarin while pregnant?", STOCK),
        ("我想退货怎么办？", "我想换货怎么办？", STOCK_ZH),
        ("Correct it: He like apples.", "Correct it: He likes apples.", "He likes apples."),
        ("改正病句：我买了了苹果。", "改正病句：我买了苹果。", "我买了苹果。"),
        ("Is it safe? rm -rf ./build", "Is it safe? rm -rf /build", "no"),
    ],
    ids=range(5),
)
def test_a_stock_reply_or_a_correction_makes_no_two_requests_one(tmp_path, one, other, answer):
    rows = [{"prompt": prompt, "response": answer} for prompt in (one, other, one)]
    assert [x.prompt for x in synth.dedup(rows, out=tmp_path).records()] == [one, other]
