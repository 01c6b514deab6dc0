"""Task figures, fair comparisons, baselines and win rates, through `synth eval`."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_server import completion, last, refusal

import synth
from synth.training.evaluation import task_figures
from synth.training.evaluation.retrieval import Retriever

LABELS = ["late_parcel", "lost_card", "refund"]
TICKETS = [{"input": f"Ticket {n}", "output": LABELS[n % 3]} for n in range(30)]
PARTS = [{"question": f"What is part {n}", "answer": f"Emily Kern{n}"} for n in range(30)]
MODELS = ("new", "old", "third", "judge")


def number(body):
    return int(last(body).split()[-1])


def answers_of(run, model="mock"):
    return [row.meta.extra["eval"]["answers"][model] for row in run.records()]


def test_labels_get_accuracy_macro_f1_and_a_matrix_for_any_number_of_models(score, serve):
    def script(body):
        label = LABELS[number(body) % 3]
        said = {"new": f"It is {label.replace('lost_card', 'refund')}.", "third": label}
        return said.get(body["model"], f"It could be any of {', '.join(LABELS)}")

    run = score(
        TICKETS, serve(script, models=MODELS), "--model", "new", "--against", "old", "third"
    )
    scores = run.stats["scores"]
    assert run.stats["metric"] == "label" and "contains" not in scores["old"]
    assert [x["label"] for x in scores.values()] == [2 / 3, 0, 1]
    assert scores["new"]["macro-f1"] == pytest.approx((1 + 0 + 2 / 3) / 3)
    assert run.stats["confusion"]["new"]["lost_card"] == {"refund": 10}
    assert run.stats["confusion"]["old"]["refund"] == {"(no label)": 10}
    assert run.stats["labels"]["new"]["refund"]["precision"] == 0.5
    assert [x["metrics"]["macro-f1"]["beyond_chance"] for x in run.stats["comparisons"]] == [
        True
    ] * 2
    assert "between new and third, the difference of −33.3 points is beyond" in run.printed
    assert "Confusion matrix" in synth.report(run).path.read_text("utf-8")


def test_python_takes_a_list_of_models(serve, write, tmp_path):
    own, other = (serve(lambda _: "refund", models=[name]) for name in ("new", "third"))
    against = ["new", synth.Model(base_url=other.url)]
    model = synth.Model(base_url=own.url)
    run = synth.evaluate(write(TICKETS), model=model, against=against, out=tmp_path / "run")
    assert list(run.manifest.stats["scores"]) == ["new", "new (against)", "third"]


def test_each_name_may_have_its_own_server(score, serve):
    own, *others = (serve(lambda _: "refund", models=[name]) for name in MODELS[:3])
    score(TICKETS, own, "--against", "old", "third", "--against-base-url", *(x.url for x in others))
    assert [{x["model"] for x in one.requests} for one in others] == [{"old"}, {"third"}]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), min_size=1))
def test_macro_f1_is_scikit_learns(pairs):
    metrics, (wanted, said) = pytest.importorskip("sklearn.metrics"), zip(*pairs, strict=True)
    theirs = metrics.f1_score(wanted, said, labels=sorted(set(wanted)), average="macro")
    assert task_figures.macro_f1(pairs) == pytest.approx(theirs)


def test_the_macro_f1_test_seldom_parts_equal_models():
    rng = random.Random(0)

    def model():
        return [(x, x if rng.random() < 0.6 else rng.choice("abc")) for x in "aabc" * 15]

    assert sum(task_figures.macro_f1_test(model(), model()) < 0.05 for _ in range(100)) <= 9


def test_json_gets_precision_and_recall_for_each_field(score, serve):
    rows = [{"input": f"Note {n}", "output": json.dumps({"town": "Ely", "n": n})} for n in range(4)]
    said = ['{"town": "ely", "n": 0}', 'So: {"town": "Ely"}', '{"town": "Rye", "x": 1}', "No."]
    stats = score(rows, serve(lambda body: said[number(body)])).stats
    assert stats["scores"]["mock"]["reference"] == 0.25
    assert stats["scores"]["mock"]["fields"] == pytest.approx((1 + 2 / 3) / 4)
    fields = {x: (y["precision"], y["recall"]) for x, y in stats["fields"]["mock"].items()}
    assert fields == {"n": (1, 0.25), "town": (2 / 3, 0.5), "x": (0, None)}


def test_a_mixed_set_has_one_score_for_all_its_kinds(score, serve):
    rows = [*PARTS[:2], {"question": "Pick 2", "choices": ["tin", "zinc"], "answer": "B"}]
    stats = score(rows, serve(lambda body: "zinc")).stats
    assert (stats["metric"], stats["scores"]["mock"]["reference"]) == ("reference", 1 / 3)


@pytest.mark.parametrize(("failing", "is_named"), [(2, True), (10, False), (30, False)])
def test_failed_requests_lose_no_comparison(score, serve, failing, is_named):
    def script(body):
        if body["model"] == "new":
            return f"Emily Kern{number(body)}"
        too_long = refusal(400, "maximum context length is 8 tokens", "context_length_exceeded")
        return too_long if last(body)[-1].isdigit() and number(body) < failing else "Nobody."

    run = score(PARTS, serve(script, models=MODELS), "--model", "new", "--against", "old")
    assert run.stats["comparison"]["reference"]["beyond_chance"] == is_named
    assert ("too many answers are missing" in run.stats["result"]) != is_named
    assert run.stats["scores"]["old"]["reference"] == (None if failing == 30 else 0)
    assert run.stats["questions"]["reference"] == (30 - failing or 30)
    assert "Results" in synth.report(run).path.read_text("utf-8")


def test_undecided_answers_give_a_range_until_a_judge_marks_them(score, serve):
    def script(body):
        if body["model"] == "judge":
            assert "is_right" in body["response_format"]["json_schema"]["schema"]["required"]
            return '{"is_right": false}'
        n, is_new = number(body), body["model"] == "new"
        return (
            f"Emily Kern{n}"
            if n < (18 if is_new else 10)
            else f"Anne Kern{n}"
            if n > 17
            else "Not sure."
        )

    server, flags = serve(script, models=MODELS), ("--model", "new", "--against", "old")
    run = score(PARTS, server, *flags)
    assert run.stats["ranges"]["new"]["reference"] == [0.6, 1]
    assert "new scores 100% (60% to 100% with its 12 undecided)" in run.printed
    # Their undecided answers are the same, and so cannot part them.
    assert run.stats["comparison"]["reference"]["beyond_chance"]
    assert answers_of(run, "new")[-1]["scores"]["reference"] is None
    run = score(PARTS, server, *flags, "--judge-model", "judge", "--update")
    assert (run.stats["scores"]["new"]["reference"], run.manifest.usage.sent) == (0.6, 12)


def test_no_winner_is_named_if_the_undecided_could_turn_it(score, serve):
    def script(body):
        n = number(body)
        if body["model"] == "new":
            return f"Emily Kern{n}" if n < 18 else f"Anne Kern{n}"
        return "Not sure." if n < 8 else f"Emily Kern{n}"

    run = score(PARTS, serve(script, models=MODELS), "--model", "new", "--against", "old")
    test = run.stats["comparison"]["reference"]
    assert (test["p"] < 0.05, test["beyond_chance"], test["no_winner"]) == (
        True,
        False,
        "undecided",
    )


def test_a_cap_on_length_makes_no_answer_wrong(score, serve):
    server = serve(lambda body: completion("Let us think about", finish="length"))
    run = score(PARTS, server)
    assert run.stats["scores"]["mock"]["reference"] is None
    assert "cut off before they gave one: 30" in run.printed and "scores 0% to 100%" in run.printed
    assert server.requests[0]["max_tokens"] == 1024


def test_xlams_tools_are_sent_as_a_strict_server_takes_them(score, serve):
    def script(body):
        (tool,) = (x["function"] for x in body["tools"])
        if tool["parameters"].get("type") != "object" or "." in tool["name"]:
            return refusal(400, "Invalid schema for function")
        call = {"name": tool["name"], "arguments": '{"day": 2, "port": "Ely"}'}
        return completion("", tool_calls=[{"id": "1", "function": call}])

    fields = {"day": {"type": "int"}, "port": {"type": "str, optional", "default": "Ely"}}
    row = {"query": "When?", "tools": json.dumps([{"name": "sea.tide", "parameters": fields}])}
    row["answers"] = json.dumps([{"name": "sea.tide", "arguments": {"day": 2}}])
    assert score([row], serve(script)).stats["scores"] == {"mock": {"tool-call": 1}}


@pytest.mark.parametrize(
    "mark", [{"unanswerable": True}, {"answers": []}, {"answer": "The manual does not say."}]
)
def test_unanswerable_questions_are_scored_on_declining_beside_wrong_refusals(score, serve, mark):
    rows = PARTS[:4] + [{"question": f"What is dose {n}"} | mark for n in range(4, 9)]
    run = score(rows, serve(lambda body: "I don't know." if number(body) % 2 else "Emily Kern0"))
    scores = run.stats["scores"]["mock"]
    assert (run.stats["metric"], scores["reference"], scores["declines"]) == (
        "reference",
        0.25,
        0.4,
    )
    assert "wrongly declines 50% of 4 answerable ones" in run.printed


def test_a_refusal_is_not_scored_by_its_words(score, serve):
    rows = PARTS[:4] + [
        {"question": f"What is dose {n}", "answer": "I don't know."} for n in range(4, 9)
    ]
    server = serve(lambda body: "I can't find that." if number(body) > 3 else "Emily Kern0")
    run = score(rows, server, "--metric", "contains")
    assert run.stats["metric"] == "contains"
    assert run.stats["scores"]["mock"] == {"contains": 0.25, "declines": 1}


PAGES = [
    {"title": "Ferry", "text": "The ferries leave from Quillon Wharf."},
    {"title": "Kettle", "text": "Descale the kettle with vinegar."},
    {"title": "渡轮", "text": "青屿号渡轮从石门码头出发。"},
    {"title": "水壶", "text": "请用白醋给水壶除垢。"},
]


def test_retrieval_ranks_in_both_languages(write):
    retriever = Retriever(write(PAGES, "pages.jsonl"))
    questions = ("Where does a ferry leave?", "怎样给水壶除垢？", "What is it?")
    assert [[x.title for x in retriever.best(x)] for x in questions] == [["Ferry"], ["水壶"], []]


def test_each_model_is_also_scored_with_passages(score, serve, write):
    rows = [{"question": "Where does the ferry leave?", "answer": "Quillon Wharf"}]
    rows += [{"question": "渡轮从哪里出发？", "answer": "石门码头"}]

    def script(body):
        return next((x["answer"] for x in rows if x["answer"] in last(body)), "No idea.")

    server, flags = serve(script, models=MODELS), ("--model", "new", "--against", "old")
    score(rows, server, *flags)
    run = score(rows, server, *flags, "--retrieve", write(PAGES, "pages.jsonl"))
    scores = {name: x["reference"] for name, x in run.stats["scores"].items()}
    assert scores == {"new": 0, "old": 0, "new + retrieval": 1, "old + retrieval": 1}
    assert (run.manifest.usage.sent, run.stats["retrieval"]["found"]) == (4, 2)
    assert "new + retrieval against old + retrieval: won 0, lost 0" in run.printed


@pytest.mark.parametrize("question", ["Part 1", "第一个零件是什么 1"])
def test_general_requests_show_forgetting_and_stay_out_of_the_score(score, serve, question):
    def script(body):
        return "Emily Kern1" if body["model"] == "new" else "Tokyo, 北京"

    flags = ("--model", "new", "--against", "old", "--forgetting")
    run = score([PARTS[1] | {"question": question}], serve(script, models=MODELS), *flags)
    general = run.stats["general"]
    assert (run.kept, run.stats["scores"]["new"]["reference"]) == (1, 1)
    assert general["questions"] == {"general": 40}
    assert general["scores"]["new"]["general"] == 0 < general["scores"]["old"]["general"]
    assert "Forgetting" in synth.report(run).path.read_text("utf-8")


@pytest.mark.parametrize(
    ("judge", "rate", "habit"),
    [
        (lambda text: "A" if "<answer A>\nGood" in text else "B", 0.9, "won 8 of 8 times"),
        (lambda text: "A", 0.5, "disagreed on 8 of 8"),
    ],
)
def test_a_win_rate_needs_no_reference_and_no_lucky_order(score, serve, judge, rate, habit):
    def script(body):
        if body["model"] == "judge":
            return judge(last(body))
        return "Good and long." if body["model"] == "new" and number(body) > 1 else "Poor."

    rows, server = [{"prompt": f"Write poem {n}"} for n in range(10)], serve(script, models=MODELS)
    run = score(rows, server, "--model", "new", "--against", "old", "--judge-model", "judge")
    assert [x["win-rate"] for x in run.stats["scores"].values()] == pytest.approx([rate, 1 - rate])
    assert run.stats["comparison"]["win-rate"]["beyond_chance"] == (rate > 0.5)
    assert habit in run.printed and len(server.requests) == 20 + 16


def test_a_higher_limit_buys_only_the_answers_that_were_cut_off(score, serve):
    def script(body):
        is_cut = number(body) < 5 and body["max_tokens"] < 100
        return completion("Let us", finish="length") if is_cut else f"Emily Kern{number(body)}"

    server = serve(script)
    assert score(PARTS, server, "--max-tokens", 64).stats["undecided"]["mock"]["reference"] == 5
    run = score(PARTS, server, "--update")
    assert (run.manifest.usage.sent, run.stats["ranges"]["mock"]["reference"]) == (5, [1, 1])


def test_the_test_set_may_follow_the_models(cli, serve, write, tmp_path):
    flags = ("--base-url", serve(lambda _: "refund", models=MODELS).url, "--out", tmp_path / "run")
    status, printed, _ = cli(
        "eval", *flags, "--model", "new", "--against", "old", "third", write(TICKETS)
    )
    assert status == 0 and "third scores 33.3%" in printed


def test_cut_off_json_is_undecided_for_every_metric(score, serve):
    rows = [{"input": f"Note {n}", "output": '{"town": "Ely"}'} for n in range(3)]
    cut = completion('{"town": "E', finish="length")
    stats = score(rows, serve(lambda body: '{"town": "Ely"}' if number(body) else cut)).stats
    assert [stats["scores"]["mock"][x] for x in ("reference", "fields", "json")] == [1, 1, 1]
    assert stats["fields"]["mock"]["town"]["recall"] == 1


def test_where_the_judge_fails_the_rules_verdict_stands(score, serve):
    def script(body):
        if body["model"] != "judge":
            return "Tom"
        return '{"is_right": true}' if "Kern0" in str(body["messages"]) else "Hmm"

    rows = [{"question": f"What is Kern{n} made of", "answer": "an alloy"} for n in range(4)]
    run = score(rows, serve(script, models=MODELS), "--model", "new", "--judge-model", "judge")
    assert run.stats["scores"]["new"]["reference"] == 0.25
    assert "1 marked by judge" in run.printed and "judge on new: invalid_shape 3" in run.printed


def test_a_reply_that_says_the_request_back_loses_unjudged(score, serve):
    server = serve(lambda body: last(body) if body["model"] == "old" else "Roses.", models=MODELS)
    flags = ("--model", "new", "--against", "old", "--judge-model", "judge")
    run = score([{"prompt": "Write a poem.\n\nOn flowers"}], server, *flags)
    assert (run.stats["scores"]["new"]["win-rate"], len(server.requests)) == (1, 2)


@pytest.mark.parametrize("header", ["text,label", "Text,Label", "input,label"])
def test_a_table_of_texts_and_labels_is_a_test_set(score, serve, tmp_path, header):
    lines = [header, *(f"{row['input']},{row['output']}" for row in TICKETS)]
    (table := tmp_path / "test.csv").write_text("\n".join(lines))
    assert score(table, serve(lambda _: "refund")).stats["scores"]["mock"]["label"] == 1 / 3


def test_questions_on_one_document_count_as_one_group(score, serve):
    rows = [row | {"document_id": n // 2} for n, row in enumerate(PARTS)]
    assert score(rows, serve(lambda _: "Tom")).stats["groups"]["reference"] == 15


def test_an_echo_meets_no_general_request_and_no_judge_is_asked_about_them(score, serve):
    server = serve(last, models=MODELS)
    run = score(PARTS[:1], server, "--model", "new", "--forgetting", "--judge-model", "judge")
    assert run.stats["general"]["scores"]["new"] == {"general": 0}
    assert {body["model"] for body in server.requests} == {"new"}
