"""What most rows of an input do is their format, and `filter` drops no row for it."""

import synth

PLAIN = [{"prompt": f"What is in box {n}?", "response": "It holds nails."} for n in range(12)]


def filtered(rows, tmp_path):
    run = synth.filter(rows, out=tmp_path / "run")
    return list(run.records()), run.manifest.counts.reasons


def thinking(row, thought="Okay, the user wants to know.", answer=None):
    return row | {"response": f"<think>\n{thought}\n</think>\n\n{answer or row['response']}"}


def test_a_list_of_prompts_is_checked_as_prompts(tmp_path):
    rows = [{"prompt": row["prompt"]} for row in PLAIN] + [{"prompt": "翻译下面这段话："}]
    kept, reasons = filtered(rows, tmp_path)
    assert (len(kept), reasons) == (12, {"missing_input": 1})


def test_one_answer_far_down_shows_that_the_others_are_missing(tmp_path):
    rows = [{"prompt": f"What is in box {n}?", "response": ""} for n in range(300)]
    assert filtered([*rows, PLAIN[0]], tmp_path)[1] == {"empty_answer": 300}


def test_reasoning_traces_stay_whole_and_their_answers_are_checked(tmp_path):
    good = list(map(thinking, PLAIN))
    bad = [
        thinking(PLAIN[0], answer="I'm sorry, but I cannot help with that."),
        thinking(PLAIN[1], thought="Ask jo.bloggs@gmail.com first."),
        PLAIN[2] | {"response": "<think>It never ends"},
    ]
    kept, reasons = filtered(good + bad, tmp_path)
    assert [row.answer for row in kept] == [row["response"] for row in good]
    assert reasons == {"refusal": 1, "pii": 1, "thinking": 1}


def test_a_stray_thought_is_still_a_fault(tmp_path):
    assert filtered([*PLAIN, thinking(PLAIN[0])], tmp_path)[1] == {"thinking": 1}


def test_an_answer_may_end_on_its_label(tmp_path):
    rows = [
        {"prompt": "Is it spam?", "response": "It offers a prize. It has a link. Verdict: spam"},
        {"prompt": "判断情感：太差了", "response": "顾客很不满意。这条评论的情感倾向是：负面"},
    ]
    assert filtered(rows, tmp_path)[1] == {}
