"""The strategies drop a row as a `duplicate` only if it asks what an earlier one asked."""

import itertools
import json

import pytest
from methods.scripted_steps import questions, step_of, typed, write_rows
from methods.teacher import corpus, teacher

WORDING = ["unsupported", "unsupported_words", "unsupported_number", "no_subject"]
FIRM = {
    "en": "Harrowgate Marine Engineering Services Limited",
    "zh": "青禾海洋工程技术服务有限公司",
}
HISTORY = {
    "en": f"{FIRM['en']} was founded in 1984 and listed in 1991. Its chair is Ida Renck and its "
    "auditor is Tom Voss. It repairs ferries and tugs. "
    "The pump and the winch are insured for 2 years.",
    "zh": f"{FIRM['zh']}成立于1984年，1991年上市。董事长是沈若兰，审计师是周平。"
    "公司维修渡轮和拖船。水泵和绞车的保修期都是两年。",
}
DISTINCT = {
    "en": [
        ("When was {} founded?", "1984."),
        ("When was {} listed?", "1991."),
        ("Who is the chair of {}?", "Ida Renck."),
        ("Who is the auditor of {}?", "Tom Voss."),
        ("Does {} repair ferries?", "Yes."),
        ("Does {} repair tugs?", "Yes."),
        ("How long does {} insure the pump?", "2 years."),
        ("How long does {} insure the winch?", "2 years."),
    ],
    "zh": [
        ("{}是哪一年成立的？", "1984年。"),
        ("{}是哪一年上市的？", "1991年。"),
        ("{}的董事长是谁？", "沈若兰。"),
        ("{}的审计师是谁？", "周平。"),
        ("{}维修渡轮吗？", "是的。"),
        ("{}维修拖船吗？", "是的。"),
        ("{}的水泵保修多久？", "两年。"),
        ("{}的绞车保修多久？", "两年。"),
    ],
}
REWORDED = {
    "en": [("In what year was {} founded?", "1984."), ("When was {} established?", "1984")],
    "zh": [("请问{}是什么时候成立的？", "1984年。"), ("{}是哪一年创办的？", "1984年")],
}


def asked(body):
    return body["messages"][-1]["content"]


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_questions_on_one_subject_stay_and_their_rewordings_go(generate, tmp_path, lang):
    pairs = {x.format(FIRM[lang]): answer for x, answer in DISTINCT[lang] + REWORDED[lang]}
    run = generate(
        *("self-qa", "--corpus", write_rows(tmp_path / "c.jsonl", [{"text": HISTORY[lang]}])),
        *("--questions", 10, "--skip", *WORDING),
        questions=questions(*pairs),
        grounded_answer=lambda body: next(pairs[x] for x in pairs if x in asked(body)),
    )
    assert [row.prompt for row in run.kept] == list(pairs)[:8]
    assert [row["reason"] for row in run.rejected] == ["duplicate"] * 2
    assert run.steps.count("grounded_answer") == 9  # the plain rewording is not answered


def test_one_question_on_two_documents_stays_if_the_answers_differ(generate, tmp_path):
    volts = {"red": "110", "grey": "230", "blue": "230"}
    text = (
        "The Orla kettle in {} needs a supply of {} volts. " + "Keep its base clean and dry. " * 3
    )
    rows = [{"title": "Orla kettle", "text": text.format(*pair)} for pair in volts.items()]
    run = generate(
        *("self-qa", "--corpus", write_rows(tmp_path / "c.jsonl", rows), "--skip", *WORDING),
        questions=questions("What supply does the Orla kettle need?"),
        grounded_answer=lambda body: "110 volts." if "110" in asked(body) else "230 volts.",
    )
    assert sorted(row.answer for row in run.kept) == ["110 volts.", "230 volts."]
    assert run.reasons == {"duplicate"}


def test_a_day_and_a_time_are_two_questions(generate, tmp_path):
    pairs = {"What day does the yard open?": "Monday.", "What time does the yard open?": "At 9."}
    run = generate(
        *("self-qa", "--corpus", write_rows(tmp_path / "c.jsonl", [{"text": HISTORY["en"]}])),
        *("--skip", *WORDING),
        questions=questions(*pairs),
        grounded_answer=lambda body: next(pairs[x] for x in pairs if x in asked(body)),
    )
    assert [row.prompt for row in run.kept] == list(pairs)


def test_a_facts_wordings_stay_though_they_share_a_long_name(generate, tmp_path):
    fact = f"{FIRM['en']} was founded in 1984 by a group of pilots who had worked on the estuary."
    verbs = ("founded", "set up", "started", "founded, exactly")
    pairs = [["1984", f"When was {FIRM['en']} {verb}?"] for verb in verbs]
    model = teacher(
        facts=json.dumps({"facts": [fact]}), fact_questions=json.dumps({"pairs": pairs})
    )
    words = "--kinds", "fact", "--min-chars", 20, "--skip", "other_answer", *WORDING
    run = generate("self-qa", *corpus(tmp_path, fact), *words, model=model)
    assert [row.prompt.split()[-1] for row in run.kept] == ["founded?", "up?", "started?"]
    assert run.reasons == {"duplicate"}


def test_questions_on_two_things_in_a_picture_stay(generate, tmp_path):
    scene = {"image": "a.jpg", "caption": "A black cat and a black dog sit on the sofa."}
    asking = [f"What colour is {x} on the sofa?" for x in ("the cat", "the dog", "a dog")]
    run = generate(
        *("caption-qa", "--captions", write_rows(tmp_path / "c.jsonl", [scene])),
        pairs=typed(
            pairs=[{"question": question, "answer": "It is black."} for question in asking]
        ),
    )
    assert [row.prompt for row in run.kept] == [f"<image>{x}" for x in asking[:2]]
    assert run.reasons == {"duplicate"}


def test_a_specs_rows_that_differ_in_a_column_or_one_word_stay(generate, tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text("""
columns: {target: [French, German]}
steps: {text: "Write a sentence.", reply: "Put into {{ target }}: {{ text }}"}
record: {user: "Put into {{ target }}: {{ text }}", assistant: "{{ reply }}"}
""")
    days = itertools.cycle(["Monday", "Monday", "Friday", "Friday", "Sunday"])

    def model(body):
        if "Put into" in asked(body):
            return "Done."
        return f"The ferry to the island leaves the north quay at dawn on {next(days)}."

    words = "--n", 6, "--concurrency", 1, "--tries", 8
    run = generate("custom", "--spec", spec, *words, model=model)
    assert (run.status, len({row.prompt for row in run.kept})) == (0, 6)


def test_requests_that_differ_in_an_argument_stay(generate, tmp_path):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = tmp_path / "tools.json"
    tools.write_text(json.dumps([{"name": "weather", "description": "Rain.", "parameters": city}]))
    cities = itertools.cycle(["Oslo", "Oslo", "Lima", "Kyiv"])

    def model(body):
        if "response_format" not in body:
            fixed = {"fits": "Yes", "result": '{"rain": false}'}
            return fixed.get(step_of(body["messages"]), "It stays dry.")
        if "items" in body["response_format"]["json_schema"]["schema"]["properties"]:
            return json.dumps({"items": [f"Cyclists of age {x}" for x in range(20, 28)]})
        name = next(cities)
        text = f"Will it rain at any time tomorrow in the centre of {name}?"
        return json.dumps({"call_1": {"city": name}, "request": text})

    words = "--kinds", "single=1", "--n", 3, "--concurrency", 1, "--tries", 4
    run = generate("tool-use", "--tools", tools, *words, model=model)
    assert sorted(row.prompt.split()[-1] for row in run.kept) == ["Kyiv?", "Lima?", "Oslo?"]
    assert run.reasons == {"duplicate"}


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_chat_goes_on_until_a_question_comes_again(generate, tmp_path, lang):
    pairs = {x.format(FIRM[lang]): answer for x, answer in DISTINCT[lang][4:7]}
    first, *later = pairs
    follow_ups, answers = iter([*later, first.rstrip("?？")]), iter(pairs.values())
    run = generate(
        *("self-qa", "--corpus", write_rows(tmp_path / "c.jsonl", [{"text": HISTORY[lang]}])),
        *("--turns", 5, "--skip", *WORDING),
        questions=questions(first),
        follow_up=lambda body: next(follow_ups),
        grounded_answer=lambda body: next(answers),
    )
    assert run.kept[0].said_by("user") == list(pairs)
    assert run.kept[0].meta.extra["chat_ended"] == "repeated_turn"
