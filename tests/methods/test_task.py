"""`generate task`, and `respond` held to a form."""

import json
import re
from collections import Counter
from itertools import chain, count, repeat

import pandas
import pytest
from methods.task_teacher import TASK, is_writing, label_asked, teacher
from mock_server import completion, last
from pydantic import BaseModel

import synth
from synth.methods.task.values import Values

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "mood": {"enum": ["calm", "cross"]}},
    "additionalProperties": False,
}
SLOTS = {
    "description": "Find the city.",
    "schema": SCHEMA,
    "examples": [{"input": "Off to Oslo.", "output": {"mood": "calm", "city": "Oslo"}}],
}


@pytest.fixture
def task(generate, tmp_path):
    def run(*words, model=None, out="run", base=TASK, **keys):
        (tmp_path / "task.yaml").write_text(json.dumps(base | keys, ensure_ascii=False), "utf-8")
        words = ["task", "--task", tmp_path / "task.yaml", *words]
        return generate(*words, model=model or teacher(), out=out)

    return run


def labels_of(run):
    return Counter(row.answer for row in run.kept)


def call(text, answer, finish="stop", system="A long prompt."):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    reply = {"role": "assistant", "content": answer}
    return {
        "request": {"model": "big", "messages": messages},
        "response": {"choices": [{"finish_reason": finish, "message": reply}]},
    }


def test_rows_are_balanced_bare_and_checked_without_their_label(task, tmp_path):
    run = task("--n", 31)
    assert labels_of(run) == {"fruit": 11, "tool": 10, "bird": 10}
    assert {tuple(turn.role for turn in row.messages) for row in run.kept} == {
        ("user", "assistant")
    }
    checks = [chat for chat in run.sent if not is_writing({"messages": chat})]
    assert {row.prompt for row in run.kept} <= {chat[-1]["content"] for chat in checks}
    assert len({json.dumps(chat[:-1]) for chat in checks}) == 1
    counts = synth.Run(tmp_path / "run").manifest.counts
    assert (counts.rejected, counts.kept + counts.unused) == (0, len(checks))
    assert len((tmp_path / "run/examples.jsonl").read_text().splitlines()) == 3


def test_requests_vary_and_share_one_prefix(task):
    asked = [chat for chat in task("--n", 60).sent if is_writing({"messages": chat})]
    turns = [chat[-1]["content"] for chat in asked]
    assert len({json.dumps(chat[:-1]) for chat in asked}) == 1
    assert len(asked) == 15
    assert sum("One user wrote" in turn for turn in turns) == 9
    assert sum("say the same" in turn for turn in turns) == 6
    assert sum("This input has the label" in turn for turn in turns) == 3
    assert all(example["input"] in json.dumps(asked[0]) for example in TASK["examples"])


def test_a_rerun_is_free_and_more_rows_buy_only_what_is_new(task):
    first = task("--n", 24, model=(model := teacher()))
    assert task("--n", 24).sent == []
    more = task("--n", 48, model=model)
    assert {row.id for row in first.kept} < {row.id for row in more.kept}
    assert len(more.sent) == len(first.sent) == 30


def test_a_row_that_gets_another_label_is_written_again(task):
    drift = iter([True, False] * 100)
    run = task(
        "--n",
        30,
        model=teacher(
            lambda x, text: text.replace("bird", "tool") if x == "bird" and next(drift) else text
        ),
    )
    assert set(labels_of(run).values()) == {10}
    assert run.reasons == {"other_label"}
    assert all(row.answer in row.prompt for row in run.kept)


def test_a_label_that_never_passes_stops_the_run_with_its_name(task):
    run = task("--n", 30, model=teacher(lambda _, text: text.replace("bird", "tool")))
    assert run.status == 3
    assert "bird 0 of 10" in run.stderr
    assert labels_of(run) == {"fruit": 10, "tool": 10}


def test_a_teacher_that_strays_is_held_to_the_labels(task):
    plain, schemas = teacher(), []

    def model(body):
        if is_writing(body):
            return plain(body)
        if "response_format" not in body:
            return "Hard to say, but surely a plant."
        schemas.append(body["response_format"]["json_schema"]["schema"])
        return json.dumps({"label": body["messages"][-3]["content"].split()[-1]})

    assert labels_of(task("--n", 6, model=model)) == dict.fromkeys(TASK["labels"], 2)
    assert schemas[0]["properties"]["label"]["enum"] == TASK["labels"]


@pytest.mark.parametrize(
    "wrapped", ['"{}"', "“{}”", "'{}'", "1. {}", '- "{}"', "**{}**", "Customer: {}"]
)
def test_quotes_and_list_marks_come_off(task, wrapped):
    run = task("--n", 6, model=teacher(lambda _, text: wrapped.format(text)))
    assert [
        ":" not in row.prompt and row.prompt[0].isalpha() and row.prompt[-1].isalpha()
        for row in run.kept
    ] == [True] * 6


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("My fruit from [Shop Name] is off", "placeholder"),
        ("Dear {name}, the fruit", "placeholder"),
        ("fruit order XXXX is late", "placeholder"),
        ("It is off (label: fruit)", "scaffolding"),
        ("A ripe fruit, for lunch!", "duplicate"),
        ("please is this fruit any good today", "contaminated"),
        ("fruit " * 80 + "again", "too_long"),
        ("这个水果已经坏了，我要退货 fruit", "wrong_language"),
    ],
)
def test_a_bad_input_is_dropped_before_its_check_is_bought(task, bad, reason):
    bads = iter([bad])
    test = [{"input": "Is this fruit any good today?", "output": "fruit"}]
    run = task("--n", 12, model=teacher(lambda _, text: next(bads, text)), test=test)
    assert (run.reasons, len(run.kept)) == ({reason}, 12)
    assert bad.strip() not in [chat[-1]["content"] for chat in run.sent]
    assert "any good" not in json.dumps(run.sent)


def test_blanks_stay_if_real_inputs_have_them(task):
    examples = [{"input": "[user] wants a fruit", "output": "fruit"}]
    run = task("--n", 6, model=teacher(lambda _, text: f"[user] {text}"), examples=examples)
    assert (len(run.kept), run.rejected) == (6, [])


def test_an_example_that_is_a_test_row_is_shown_to_no_model(task):
    run = task("--n", 6, test=[{"input": "So which tool opens it?", "output": "tool"}])
    assert "opens it" not in json.dumps(run.sent)
    assert "Examples that are test rows too" in run.stdout


def test_real_inputs_come_first_and_only_thin_labels_are_written(task):
    inputs = [f"fruit number {n}" for n in range(12)] + [f"tool {n} broke" for n in range(3)]
    run = task("--n", 24, inputs=[*inputs, "Tool 0 broke!"])
    assert {row.prompt.lower().strip("!") for row in run.kept[:15]} == set(inputs)
    assert labels_of(run) == {"fruit": 12, "tool": 6, "bird": 6}
    written = {label_asked({"messages": x}) for x in run.sent if is_writing({"messages": x})}
    assert (written, run.reasons) == ({"tool", "bird"}, {"duplicate"})


def test_enough_real_inputs_are_sampled_and_nothing_is_written(task):
    inputs = [f"{label} number {n}" for label in TASK["labels"] for n in range(100)]
    run = task("--n", 30, inputs=inputs)
    assert (len(run.sent), len(labels_of(run))) == (30, 3)


def test_logged_answers_are_not_bought_again_and_bad_calls_are_left_out(task, rows_file):
    calls = [
        call("a soft fruit", "Fruit."),
        call("a blunt tool", "no idea"),
        call("x", "to", "length"),
    ]
    rows_file(*calls, {"request": calls[0]["request"], "response": {"error": {"message": "Busy"}}})
    run = task("--n", 2, inputs="*.jsonl")
    found = {row.prompt: (row.answer, row.meta.extra["origin"]) for row in run.kept}
    assert found == {"a soft fruit": ("fruit", "logged"), "a blunt tool": ("tool", "input")}
    assert {row.answer: row.meta.model for row in run.kept} == {"fruit": "", "tool": "mock"}
    assert (len(run.sent), run.reasons) == (1, {"cut_off", "request_failed"})
    assert "A long prompt" not in json.dumps([row.to_row() for row in run.kept])


def test_a_prompt_around_every_logged_input_is_cut_off(task, rows_file):
    prompt = "You sort notes for a farm shop, and reply with one word.\nNote: {}\nYour word:"
    rows_file(*(call(prompt.format(f"fruit {n}"), "fruit") for n in range(5)))
    run = task("--n", 5, inputs="in.jsonl")
    assert [row.prompt for row in run.kept] == [f"fruit {n}" for n in range(5)]


def test_several_wrappers_are_cut_and_hide_no_test_row(task, rows_file):
    wrappers = [
        "Sort this note for a farm shop, please: {}",
        "You sort notes for a farm.\nThe note:\n{}\nWord:",
    ]
    texts = [
        wrapper.format(f"{x} fruit {n}")
        for x, wrapper in zip("ab", wrappers, strict=True)
        for n in range(5)
    ]
    leaks = [
        wrappers[0].format("bad bird"),
        "Odd prompt, with much said before the note - has this tool any use at all - and after",
    ]
    rows_file(*(call(text, "fruit") for text in [*texts, "ping", *leaks]))
    test = [
        {"input": x, "output": "tool"}
        for x in (wrappers[1].format("Bad bird"), "Has this tool any use at all?")
    ]
    run = task("--n", 14, inputs="in.jsonl", test=test)
    assert {x.prompt for x in run.kept[:11]} == {
        "ping",
        *(f"{x} fruit {n}" for x in "ab" for n in range(5)),
    }
    assert [x["reason"] for x in run.rejected] == ["contaminated"] * 2


@pytest.mark.parametrize(
    "chatty", ["Label: {}", "{}.\n\nThe wording shows it.", "The label is {}."]
)
def test_a_plain_label_in_a_chatty_reply_is_not_bought_again(task, chatty):
    run = task("--n", 12, model=teacher(solve=lambda text: chatty.format(text.split()[-1])))
    assert (len(run.kept), len(run.sent)) == (12, 15)


def test_a_moved_task_with_a_new_comment_gives_the_same_records(generate, tmp_path):
    runs = []
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "in.txt").write_text("one fruit\n")
        (tmp_path / name / "t.yaml").write_text(
            f"# {name}\n" + json.dumps(TASK | {"inputs": "in.txt"})
        )
        runs.append(
            generate("task", "--task", tmp_path / name / "t.yaml", "--n", 6, model=teacher())
        )
    assert (runs[1].status, runs[1].sent, runs[1].kept) == (0, [], runs[0].kept)


def test_extracted_values_stand_in_their_input(task):
    answers = {
        "Flying to PARIS": '{"mood": "cross", "city": "Paris"}',
        "Romeo is late": '{"city": "Rome"}',
        "No trip today": "```json\n{}\n```",
    }

    def model(body):
        return next(answers[x["content"]] for x in body["messages"] if x["content"] in answers)

    run = task("--n", 2, base=SLOTS, inputs=list(answers), model=model)
    found = {row.prompt: row.answer for row in run.kept}
    assert found == {"Flying to PARIS": '{"city": "PARIS", "mood": "cross"}', "No trip today": "{}"}


def test_a_value_that_is_not_in_the_input_rejects_its_row(task):
    answers = iter(['{"city": "Rome"}'] * 2)
    model = teacher(solve=lambda _: next(answers, "{}"))
    run = task("--n", 3, "--concurrency", 1, base=SLOTS, inputs=["Romeo is late"], model=model)
    assert (run.reasons, len(run.kept)) == ({"not_in_input"}, 3)


TRIPS = {
    "description": "Find the places and the day.",
    "schema": {
        "type": "object",
        "properties": {
            "stops": {"type": "array", "items": {"type": "string"}},
            "day": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["stops", "day"],
    },
    "examples": [
        {"input": "Oslo, then Oslo Sud", "output": {"stops": ["Oslo", "Oslo Sud"], "day": None}},
        {"input": "To Bern on Monday", "output": {"stops": ["Bern"], "day": "Monday"}},
        {"input": "Any seats for Friday?", "output": {"stops": [], "day": "Friday"}},
    ],
}


def pattern_teacher(patterns):
    values = {"stops": ["Graz", "Lyon", "Tuesday", "[City]"], "day": ["fog", "Tuesday", "Bern"]}

    def solve(text):
        day = next((x for x in ("dusk", "Tuesday") if x in text), None)
        return json.dumps({"stops": [x for x in ("Graz", "Lyon") if x in text], "day": day})

    plain = teacher(solve=solve)

    def model(body):
        if field := re.match(r"Field: (\w+)", last(body)):
            return json.dumps({"values": values[field[1]]})
        return json.dumps({"patterns": next(patterns)}) if "Gaps:" in last(body) else plain(body)

    return model


def test_pure_extraction_fills_patterns_with_values_of_the_right_field(task):
    bad = ["Go to {town}", "{day} or {day}", "From Graz to {stops}", "Reach {stops} by dusk"]
    good = ([f"Plan {n}: {{stops}} to {{stops}} {{day}}", f"Seat {n} {{day}}"] for n in count())
    run = task("--n", 40, "--concurrency", 1, base=TRIPS, model=pattern_teacher(chain([bad], good)))
    answers = [json.loads(row.answer) for row in run.kept]
    assert len(answers) == 40
    assert {x for one in answers for x in one["stops"]} == {
        "Oslo",
        "Oslo Sud",
        "Bern",
        "Graz",
        "Lyon",
    }
    assert {one["day"] for one in answers} - {None} == {"Monday", "Friday", "Tuesday"}
    for row, one in zip(run.kept, answers, strict=True):
        filled = (
            row.meta.extra["pattern"].replace("{day}", str(one["day"])).replace("{stops}", "{}")
        )
        assert filled.format(*one["stops"]) == row.prompt
    reasons = {x["record"]: x["reason"] for x in run.rejected if x["record"] in bad}
    assert [reasons[text] for text in bad] == ["bad_pattern", "bad_pattern", "no_gap", "no_gap"]


@pytest.mark.parametrize(
    ("found", "wanted"),
    [
        (["day", "", "stops"], {"Monday": 3, "a": 2}),
        (["", "", "stops"], {"Monday": 3, "a": 2, "b": 1}),  # the teacher overlooks the field
    ],
)
def test_a_value_is_drawn_as_often_as_it_was_listed_if_it_is_confirmed(found, wanted):
    values = Values("day", ["Monday"], ["Monday", "Bern"])
    offers = values.offer(["a", "b", "bern"]) + values.offer(["A", "c", "c"])
    for offer, field in zip(offers, found, strict=True):
        offer.found_as = field
    assert Counter(values.pool()) == wanted


def test_listing_values_is_no_stall(task):
    good = ([f"Seat {n} {{day}}"] for n in count())
    run = task("--n", 8, "--stall-after", 5, base=TRIPS, model=pattern_teacher(good))
    assert (run.status, len(run.kept)) == (0, 8)


def test_a_teacher_that_cannot_write_patterns_writes_inputs(task):
    run = task("--n", 150, base=TRIPS, model=pattern_teacher(repeat(["Some words"])))
    assert (run.status, len(run.kept)) == (0, 150)
    assert sum("pattern" not in row.meta.extra for row in run.kept) > 130


@pytest.mark.parametrize("shown", [False, True])
def test_a_refusal_is_an_answer_only_if_an_example_is_one(task, shown):
    refusal = "I'm sorry, but as an AI, I cannot help with that request."
    example = {"input": "the manager's home", "output": refusal if shown else "Here it is."}
    base = {"description": "Reply to a note.", "examples": [example], "inputs": ["who pays you"]}
    model = teacher(solve=lambda text: refusal if "pays" in text else "Gladly.")
    run = task("--n", 3, base=base, model=model)
    assert (refusal in [row.answer for row in run.kept]) == shown
    assert [row["reason"] for row in run.rejected] == ["refusal"] * (not shown)


def test_free_text_in_chinese_with_no_examples(task):
    model = teacher(solve=lambda text: f"收到：{text}", lang="zh")
    run = task("--n", 5, base={"description": "礼貌地回复顾客的留言。"}, model=model)
    assert [row.answer for row in run.kept] == [f"收到：{row.prompt}" for row in run.kept]
    assert {row.meta.lang for row in run.kept} == {"zh"}


def test_rows_like_a_students_mistakes(task, serve, rows_file):
    seen = rows_file(
        *({"input": f"{x} in box {n}", "output": x} for x in ("fruit", "bird") for n in range(4))
    )
    student = serve(lambda body: "tool" if last(body) == "bird in box 2" else last(body).split()[0])
    run = task("--unseen", seen, "--student-model", "small", "--student-base-url", student.url)
    assert {len(body["messages"]) for body in student.requests} == {1}
    assert labels_of(run) == {"bird": 8}
    assert all("bird in box 2" in x[-1]["content"] for x in run.sent if is_writing({"messages": x}))
    assert "The student got 1 of 8 wrong." in run.stdout


def test_changed_examples_need_update(task, rows_file):
    rows_file(*TASK["examples"])
    task("--n", 6, examples="in.jsonl")
    rows_file(*TASK["examples"][1:])
    run = task("--n", 6, examples="in.jsonl")
    assert (run.status, run.sent) == (2, [])
    assert "the task's examples" in run.stderr


def test_a_task_as_an_object(serve, tmp_path):
    class Trip(BaseModel):
        city: str | None = None

    examples = pandas.DataFrame({"text": ["Off to Oslo."], "answer": [{"city": "Oslo"}]})
    task = {"description": "Find the city.", "schema": Trip, "examples": examples}
    server = serve(teacher(solve=lambda text: json.dumps({"city": text.split()[0].upper()})))
    model = synth.Model(base_url=server.url)
    run = synth.generate("task", task=task, n=4, model=model, out=tmp_path / "run")
    assert [json.loads(x.answer)["city"] for x in run.records()] == [
        x.prompt.split()[0] for x in run.records()
    ]


def test_a_dry_run_shows_both_prompts(task):
    run = task("--dry-run")
    assert (run.status, run.sent) == (0, [])
    assert "===== write =====" in run.stdout
    assert "===== task/solve =====" in run.stdout


def test_respond_is_held_to_labels(generate, rows_file):
    def model(body):
        if "response_format" in body:
            return '{"label": "spam"}'
        return {"one": '"Ham".', "two": completion("Well, I", "length")}[last(body)]

    run = generate(
        "respond", "--seeds", rows_file("one", "two"), "--labels", "ham", "spam", model=model
    )
    assert [[turn.content for turn in row.messages] for row in run.kept] == [
        ["one", "ham"],
        ["two", "spam"],
    ]
    assert "- spam" in run.sent[0][0]["content"]


def test_respond_is_held_to_a_schema(generate, rows_file, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))

    def model(body):
        return '{"mood": "calm"}' if "one" in str(body["messages"][1]) else '{"mood": "glad"}'

    words = ["--seeds", rows_file("one", "two"), "--schema-file", tmp_path / "schema.json"]
    run = generate("respond", *words, model=model)
    assert ([row.answer for row in run.kept], run.reasons) == (
        ['{"mood": "calm"}'],
        {"invalid_shape"},
    )
