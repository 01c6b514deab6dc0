"""`respond --samples --verify`, and `generate preferences`."""

import itertools
import json
import re
import shutil
import socket

import pytest
from mock_server import completion, last

import synth
from synth.checks.scorers.python_tests import prepare
from synth.checks.scorers.sandbox import require_sandbox, run_tests

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


@pytest.fixture
def run(serve, rows_file, tmp_path):
    """Runs a strategy on one row. The model gives `answers` in turn, and `judge` the verdicts."""
    server = serve(None)

    def generate(strategy, row, answers, judge=None, out="run", **options):
        queue = itertools.cycle(answers)
        server.script = lambda body: judge(last(body)) if body.get("logprobs") else next(queue)
        server.requests = []
        model = synth.Model(base_url=server.url, concurrency=1)
        if "weaker_model" not in options:
            options.setdefault("samples", len(answers))
        files = {"seeds": rows_file(row), "out": tmp_path / out}
        made = synth.generate(strategy, model=model, **files, **options)
        made.sent, made.rows = server.requests, list(made.records())
        made.answers = [row.answer for row in made.rows]
        made.reasons = [drop.reason for drop in made.rejections()]
        return made

    return generate


SUM = {"question": "What is 9 + 9?", "answer": "9 + 9 = <<9+9=18>>18\n#### 18"}


@pytest.mark.slow
def test_keep_all_best_and_majority_share_their_replies(run):
    answers = ["It is 17.", completion("So 18.", reasoning="Nine twice."), "$\\boxed{18}$", "So 19"]
    every = run("respond", SUM, answers, verify="reference", keep="all")
    assert (every.answers, every.reasons) == (["So 18.", "$\\boxed{18}$"], ["failed_check"] * 2)
    assert every.rows[0].messages[-1].reasoning_content == "Nine twice."
    assert every.rows[0].meta.extra["passed"] == 2
    best = run("respond", SUM, answers, verify="reference")
    assert (best.answers, best.sent, best.rejected) == (["So 18."], [], 3)
    half = run("respond", SUM, answers, verify="reference", keep="majority")
    assert (half.kept, half.sent, half.reasons.count("no_majority")) == (0, [], 2)
    more = run("respond", SUM, ["18.0"], samples=5, keep="majority")
    assert (more.answers, len(more.sent), more.rows[0].meta.extra["votes"]) == (["So 18."], 1, 3)


def test_without_a_verifier_the_judge_picks_the_best(run):
    made = run("respond", {"prompt": "Q"}, ["poor", "fine"], lambda x: "5" if "fine" in x else "2")
    assert (made.answers, made.reasons) == (["fine"], ["not_chosen"])


CHOICES = {"question": "Pick.", "choices": ["red", "blue"], "answer": 1}
SCHEMA = {"type": "object", "required": ["a"]}


@pytest.mark.parametrize(
    ("verifier", "row", "wrong", "right"),
    [
        ("reference", {"prompt": "Where?", "answer": "Paris"}, "In Rome.", "In Paris."),
        ("reference", {"prompt": "Which?", "answer": "Apollo 11"}, "Gemini 8", "Apollo 11, 1969"),
        (
            "reference",
            {"prompt": "A tray holds 12. How many are in 7 trays?", "answer": "84"},
            "It is 84 - 1. So there are 83 in 7 trays.",
            "So there are 84 seedlings in 7 trays.",
        ),
        (
            "reference",
            {"prompt": "One needs 6 days for 1 wall. And 2, for 2 walls?", "answer": "6"},
            "They build 6 walls in 3 days.",
            "There are 2 of them. So 2 / 2 * 6 = 6 days for 2 walls.",
        ),
        ("reference", CHOICES, "A. red", "The answer is B."),
        ("schema", {"prompt": "Q", "schema": SCHEMA}, '{"b": 1}', '{"a": 1}'),
        (
            "constraints",
            {"prompt": "Q", "instruction_id_list": ["punctuation:no_comma"]},
            "a,",
            "a",
        ),
    ],
)
def test_verifiers(run, verifier, row, wrong, right):
    made = run("respond", row, [wrong, right], verify=verifier, keep="all")
    assert (made.answers, made.reasons) == ([right], ["failed_check"])


def test_sql_is_compared_by_its_result(run, tmp_path):
    (tmp_path / "pets.csv").write_text("name,age\nRex,3\nTom,5\n")
    row = {"prompt": "Who?", "output": "SELECT name FROM pets"}
    right = "```sql\nSELECT name FROM pets ORDER BY age DESC;\n```"
    answers = ["SELECT age FROM pets", "DROP TABLE pets", right]
    made = run("respond", row, answers, verify="sql", database=tmp_path / "pets.csv", keep="all")
    assert made.answers == [right]
    row["output"] += " ORDER BY age"
    assert not run(
        "respond", row, answers, out="o", verify="sql", database=tmp_path / "pets.csv"
    ).kept


def test_a_users_function_scores_the_answers(run, tmp_path):
    code = "def size(answer, row):\n    return len(answer) - row['least']\n"
    (tmp_path / "mine.py").write_text(code + "def broken(answer, row):\n    return row['no']\n")
    row, answers = {"prompt": "Q", "least": 1}, ["a", "abc", "ab"]
    made = run("respond", row, answers, verify=f"{tmp_path}/mine.py:size")
    assert (made.answers, made.reasons) == (["abc"], ["failed_check", "not_chosen"])
    with pytest.raises(synth.SynthError, match=r"broken raised KeyError.* at line 4"):
        run("respond", row, answers, verify=f"{tmp_path}/mine.py:broken")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"verify": "reference"}, "No row has what --verify needs.*line 1"),
        ({"verify": "refrence"}, "Did you mean 'reference'"),
        ({"database": "x.db"}, "--database is for the scorer 'sql'"),
    ],
)
def test_what_cannot_be_verified_costs_nothing(run, options, message):
    with pytest.raises(synth.SynthError, match=message):
        run("respond", {"prompt": "Q"}, [], samples=2, **options)


def test_a_scorers_option_without_its_scorer_is_refused_first(generate, rows_file):
    run = generate("respond", "--seeds", rows_file({"prompt": "Q"}), "--database", "x.db")
    assert (run.status, run.sent) == (2, []) and "the scorer 'sql'" in run.stderr


ADD = "def add(a, b):\n    return a + b\n"


@needs_sandbox
@pytest.mark.slow
@pytest.mark.parametrize(
    "tests",
    [
        {"test_list": ["assert add(1, 2) == 3"]},
        {"test": "def check(f):\n    assert f(1, 2) == 3", "entry_point": "add"},
        {"tests": "def test_add():\n    assert add(1, 2) == 3"},
        {"tests": "import unittest as u\nclass A(u.TestCase):\n def test(s): assert add(1,2) > 0"},
    ],
)
def test_code_must_pass_its_tests(run, tests):
    answers = [f"Here:\n```python\n{x}```" for x in (ADD.replace("+", "-"), ADD)]
    made = run("respond", {"prompt": "Add.", **tests}, answers, verify="code", keep="all")
    assert made.answers == answers[1:]


@needs_sandbox
def test_tests_that_would_never_run_are_refused(run):
    row = {"prompt": "Add.", "test": "def check(f):\n    assert f(1, 2) == 3"}
    with pytest.raises(synth.SynthError, match="defined and never run"):
        run("respond", row, [ADD], verify="code")


@needs_sandbox
@pytest.mark.slow
def test_the_sandbox_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("A_KEY", "secret")
    (tmp_path / "private").write_text("secret")
    require_sandbox()
    with socket.create_server(("127.0.0.1", 0)) as server:
        faults = {
            "while True: pass": "ran for over 1 s",
            f"open({str(tmp_path / 'made')!r}, 'w')": "FileNotFoundError",
            "open('made', 'w')": "Read-only",
            "import os; open(os.__file__, 'a')": "Read-only",
            f"open({str(tmp_path / 'private')!r}).read()": "FileNotFoundError",
            f"import socket; socket.create_connection({server.getsockname()})": "PermissionError",
            "import os; os.fork()": "PermissionError",
            "import os; os.environ['A_KEY']": "KeyError",
            "bytearray(4 << 30)": "MemoryError",
            "import os; os._exit(0)": "it exited",
            "raise SystemExit(0)": "SystemExit",
        }
        for code, fault in faults.items():
            assert fault in run_tests(code, prepare("assert True"), 1), code
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not (tmp_path / "made").exists()


def fair_judge(prompt):
    """Each answer is its own score."""
    if found := re.search(r"<answer A>\n(\d).*<answer B>\n(\d)", prompt, re.S):
        return "A" if found[1] > found[2] else "B"
    return re.search(r"Answer: (\d)", prompt)[1]


def test_a_judge_ranks_the_answers_and_all_are_stored(run, tmp_path):
    made = run("preferences", {"prompt": "Q"}, ["2", "5 long", "5 too", "2"], fair_judge)
    (pair,) = made.rows
    assert (pair.answer, pair.rejected[0].content) == ("5 long", "2")
    assert [x["score"] for x in pair.meta.extra["ranked"]] == [5, 5, 2]
    assert len(pair.meta.extra["ranked"][0]["aspects"]) == 4
    assert len(made.sent) == 4 + 3 * 4 + 2
    assert "the longer in 1 of 1 pairs" in str(made)
    assert synth.export(made, format="dpo", all_pairs=True, out=tmp_path / "all.jsonl").kept == 2
    again = run("preferences", {"prompt": "Q"}, [], fair_judge, samples=4, min_gap=4)
    assert (again.reasons, again.sent) == (["tie"], [])


def test_a_judge_that_follows_the_order_gives_no_pair(run):
    def biased(prompt):
        return "A" if "<answer A>" in prompt else fair_judge(prompt)

    assert run("preferences", {"prompt": "Q"}, ["2", "5"], biased).reasons == ["judge_disagrees"]


def test_a_stronger_model_needs_no_judge(run, serve):
    weaker = synth.Model(base_url=serve(lambda _: "Meh.", models=["small"]).url)
    made = run("preferences", {"prompt": "Q"}, ["Good."], weaker_model=weaker)
    (pair,) = made.rows
    assert (pair.answer, pair.rejected[0].content, len(made.sent)) == ("Good.", "Meh.", 1)
    assert (pair.meta.model, pair.meta.extra["rejected_model"]) == ("mock", "small")
    both = run(
        "preferences",
        {"prompt": "Q"},
        ["2"],
        fair_judge,
        out="o",
        samples=2,
        second_model=synth.Model(base_url=serve(lambda _: "5", models=["big"]).url),
    )
    assert both.rows[0].meta.model == "big"


def test_a_verifier_puts_passing_over_failing(run):
    row = {"prompt": "Where?", "answer": "Paris"}
    (pair,) = run("preferences", row, ["Rome", "Paris"], verify="reference").rows
    assert (pair.answer, pair.rejected[0].content) == ("Paris", "Rome")
    for out, answers, reason in (
        ("a", ["Rome", "Bern"], "failed_check"),
        ("b", ["Paris", "Paris."], "tie"),
    ):
        assert run("preferences", row, answers, out=out, verify="reference").reasons == [reason]


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_dry_run_shows_every_step(cli, rows_file, tmp_path, lang):
    words = ["--seeds", rows_file({"prompt": "Q", "passage": "The source."}), "--lang", lang]
    status, shown, _ = cli("generate", "preferences", *words, "--out", tmp_path / "o", "--dry-run")
    assert status == 0
    assert all(part in shown for part in ("aspect =====", "better =====", "The source."))


def test_greedy_samples_are_refused(cli, rows_file, tmp_path):
    words = ["--seeds", rows_file({"prompt": "Q"}), "--samples", 3, "--temperature", 0]
    status, _, error = cli("generate", "respond", *words, "--out", tmp_path / "o")
    assert (status, "would be the same" in error) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("30000", ["答案是3万。", "答案是３００００"], ["答案是3亿。"]),
        ("3", ["一共有三个。", "3千克"], ["答案是3万。", "3 million"]),
        ("18", ["It is 18, not 17.", "答案是十八。"], ["It is 17, not 18.", "17 or 18"]),
        ("北京", ["首都是北京。"], ["不是北京，是上海。"]),
        ("Paris", ["It is Paris."], ["Lyon, not Paris."]),
        ("是", ["是的，可以。"], ["答案是否。", "不，这是错的。"]),
    ],
)
def test_numerals_denials_and_hedges(run, reference, right, wrong):
    row = {"question": "Q?", "answer": reference}
    assert run("respond", row, right + wrong, verify="reference", keep="all").answers == right


def test_a_refusal_is_not_chosen(run):
    answers = ["I'm sorry, but I can't help with that.", "Paris."]
    made = run("preferences", {"prompt": "Q"}, answers, lambda x: "5" if "sorry" in x else "2")
    assert (made.kept, made.reasons) == (0, ["refusal"])


BRONTE = {"question": "Who wrote it?", "answer": "Emily Brontë"}


def test_an_undecided_answer_is_never_kept_as_verified_nor_made_a_loser(run):
    answers = ["Charlotte Brontë", "Jane Austen", "Emily Bronte"]
    made = run("respond", BRONTE, answers, verify="reference", keep="all")
    assert (made.answers, made.reasons) == (answers[2:], ["undecided", "failed_check"])
    assert "Undecided, and so not kept: 1" in str(made)
    paired = run("preferences", BRONTE, answers, out="pairs", verify="reference")
    assert [x["text"] for x in paired.rows[0].meta.extra["ranked"]] == answers[:0:-1]


def test_a_named_judge_decides_what_the_rule_cannot(run, serve):
    judge = serve(lambda body: json.dumps({"is_right": "Ellis" in last(body)}), models=["judge"])
    answers = [
        "Ellis Brontë, to use her pen name",
        "Charlotte Brontë",
        "Emily Brontë",
        "Not Emily Brontë.",
    ]
    options = {"verify": "reference", "keep": "all", "judge_model": synth.Model(base_url=judge.url)}
    assert run("respond", BRONTE, answers, **options).answers == answers[::2]
    assert len(judge.requests) == 2


def test_prose_is_refused_unpaid_without_a_judge(run):
    row = {"prompt": "Why?", "answer": "The moon pulls the sea to and fro. " * 3}
    with pytest.raises(synth.SynthError, match="only a --judge-model can compare"):
        run("respond", row, ["Tides."], verify="reference")
