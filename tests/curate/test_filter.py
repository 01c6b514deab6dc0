import json

import pytest
from mock_server import completion, last

from synth import SynthError, filter
from synth.io.examples.example_reader import read_examples
from synth.llm.model import Model

LONG = "A farmer plants seven rows of beans with twelve seeds in each row and birds eat nine seeds."
LONG_ZH = "一位农民种了七行豆子，每行十二粒种子，小鸟吃掉了九粒，还剩下多少粒种子？"


@pytest.fixture
def save(tmp_path):
    def write(rows, name="rows.jsonl"):
        rows = [{"instruction": r[0], "output": r[1]} if isinstance(r, tuple) else r for r in rows]
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / name

    return write


def graded(*grades):
    """Rows whose answers say what `by_grade` will give them."""
    return [(f"Name thing {i}.", f"Grade {grade}") for i, grade in enumerate(grades)]


def by_grade(body):
    return last(body).partition("Grade ")[2][:1] or "5"


def reasons(run):
    return [rejection.reason for rejection in run.rejections()]


def test_rows_keep_their_ids_and_none_vanishes(cli, save, tmp_path):
    source = save([("Name a fruit.", "A pear."), ("Name a nut.", ""), 7, ("Name a tree.", "Oak")])
    status, printed, _ = cli("filter", source, "--out", tmp_path / "run", "--n", 1)
    assert status == 0
    assert "kept 1, rejected 2, unused 1" in printed
    kept = json.loads((tmp_path / "run" / "data.jsonl").read_text())
    assert kept["id"] == next(read_examples(source)).id


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--skip", "refusals"], "Did you mean 'refusal'?"),
        (["--lang", "frenchy"], "Unknown language"),
        (["--rubric", "r.txt"], "Add --judge"),
        (["--judge", "--rubric", "r.txt"], "There is no file"),
        (["--decontaminate", "test.jsonl"], "There is no file"),
    ],
)
def test_bad_usage_writes_nothing(cli, save, tmp_path, words, message):
    status, _, error = cli("filter", save(graded(5)), "--out", tmp_path / "run", *words)
    assert status == 2
    assert message in error
    assert not (tmp_path / "run").exists()


def test_the_judge_sees_only_what_the_rules_pass_and_is_paid_once(serve, save, tmp_path):
    server = serve(by_grade)
    source = save([*graded(5, 2, 4), ("Name a secret.", "Sorry, I cannot help with that.")])
    options = {"out": tmp_path / "run", "judge": True, "model": Model(base_url=server.url)}
    run = filter(source, **options)
    assert reasons(run) == ["low_score", "refusal"]
    scores = {"score": 4, "instruction_score": 5, "answer_score": 4}
    assert list(run.records())[1].meta.extra == scores
    assert next(run.rejections()).record.meta.extra["score"] == 2
    assert [filter(source, min_score=m, **options).kept for m in (5, 1)] == [1, 3]
    assert len(server.requests) == 6


@pytest.mark.parametrize("n", [1, 3, 20])
def test_n_stops_the_judge_and_accounts_for_every_row(serve, save, tmp_path, n):
    server = serve(by_grade)
    rows = [row for pair in graded(*[1, 5] * 50) for row in (pair, (pair[0], ""))]
    run = filter(
        save(rows), out=tmp_path / "run", n=n, judge=True, model=Model(base_url=server.url)
    )
    unused = (run.path / "unused.jsonl").read_text().splitlines()
    ids = [r.id for r in run.records()] + [r.record.id for r in run.rejections()]
    assert len({*ids, *(json.loads(line)["id"] for line in unused)}) == len(ids + unused) == 200
    assert [r.prompt for r in run.records()] == [f"Name thing {2 * i + 1}." for i in range(n)]
    assert len(server.requests) <= 4 * n + 12


def test_low_scores_are_no_stall(cli, serve, save, tmp_path):
    words = ["--judge", "--base-url", serve(by_grade).url, "--stall-after", 4]
    status, printed, _ = cli("filter", save(graded(*[1] * 30)), "--out", tmp_path / "run", *words)
    assert status == 0
    assert "low_score 30" in printed


def test_a_rubric_replaces_ours(serve, save, tmp_path):
    server = serve(lambda _: completion("4", first_token={"4": 0.5, "5": 0.5}))
    (tmp_path / "rubric.txt").write_text("5：礼貌 {{ x }}", encoding="utf-8-sig")
    source = save(
        [("说出一种水果。", "梨。"), {"prompt": "Who?", "output": "Me.", "image": "a.png"}]
    )
    options = {"out": tmp_path / "run", "judge": True, "model": Model(base_url=server.url)}
    run = filter(source, rubric=tmp_path / "rubric.txt", **options)
    assert [row.meta.extra for row in run.records()] == [{"score": 4.5}, {}]
    assert "Not judged" in str(run)
    (request,) = server.requests
    assert "\n5：礼貌 {{ x }}\n" in request["messages"][0]["content"]
    assert "回答：梨。" in last(request)
    with pytest.raises(SynthError, match="rubric"):
        filter(source, **options)


def test_a_reply_without_a_score_rejects_the_row(serve, save, tmp_path):
    model = Model(base_url=serve(lambda _: "Hard to say").url)
    run = filter(save(graded(5)), out=tmp_path / "run", judge=True, model=model)
    assert reasons(run) == ["no_verdict"]


def test_a_dry_run_shows_both_prompts(save, tmp_path):
    preview = filter(save(graded(5)), out=tmp_path / "run", judge=True, dry_run=True)
    assert set(preview.prompts) == {"instruction", "answer"}
    assert not (tmp_path / "run").exists()


CHOICES = {"question": "Which of the following is true?", "choices": ["Ice sinks", "Cork floats"]}
TURNS = [{"role": "system", "content": LONG}, {"role": "user", "content": "Who wrote Emma?"}]


@pytest.mark.parametrize(
    ("item", "dirty", "clean"),
    [
        ({"question": LONG, "answer": "75"}, f"Solve: {LONG.upper()[:-12]}", LONG[:50]),
        ({"question": "Count.", "answer": LONG}, LONG, "Count."),
        ({"text": LONG_ZH}, f"请计算：{LONG_ZH[:27].replace('，', ' ')}", LONG_ZH[:15]),
        ({"prompt": "What is the capital of Peru?"}, "So what is the capital of Peru", "Peru?"),
        ({"问题": "秘鲁的首都是哪座城市？", "答案": "利马"}, "请问秘鲁的首都是哪座城市", "利马"),
        ({"q": "Who wrote Emma?", "a": "Jane Austen"}, "Quiz: who wrote Emma?", "Jane Austen"),
        ({"question": "Who won?"}, "Who won?", "Who won the cup in 1998?"),
        (CHOICES, "Which of the following is true? A. Ice sinks", f"{CHOICES['question']} A. No"),
        (
            {"question": "水的沸点是多少", "A": "一百摄氏度", "B": "零度"},
            "水的沸点是多少？",
            "一百摄氏度",
        ),
        ({"messages": TURNS}, "Who wrote Emma?", LONG),
    ],
)
def test_decontamination(save, tmp_path, item, dirty, clean):
    tests = save([{"question": "Is this the first item?"}, item], "test.jsonl")
    source = save([(dirty, "42"), (clean, "42")])
    run = filter(source, out=tmp_path / "run", decontaminate=tests, skip=["missing_input"])
    (rejection,) = run.rejections()
    assert (rejection.reason, rejection.record.prompt) == ("contaminated", dirty)
    assert "test.jsonl, line 2: " in rejection.detail


def test_an_evaluation_template_is_no_overlap(save, tmp_path):
    lead = "Read the question with care and then reply with nothing but the final number, please."
    asked = [f"{lead} How many legs have {i} crabs and {i + 1} hens?" for i in range(30)]
    tests = save([{"task": "Give the number of legs", "prompt": q} for q in asked], "test.jsonl")
    rows = [
        (asked[7], "86"),
        (f"{lead} What is two and two?", "4"),
        ("Give the number of legs", "4"),
    ]
    run = filter(save(rows), out=tmp_path / "run", decontaminate=tests)
    assert ["line 8" in rejection.detail for rejection in run.rejections()] == [True]


def test_a_table_without_a_header_keeps_its_first_item(save, tmp_path):
    asked = ["What is the capital of Peru?", "How deep is the Dead Sea?"]
    (tmp_path / "t.csv").write_text("".join(f"{question},one,two,A\n" for question in asked))
    source = save([(question, "42") for question in asked])
    assert filter(source, out=tmp_path / "run", decontaminate=tmp_path / "t.csv").rejected == 2


def test_an_evaluation_set_without_text_is_refused(save, tmp_path):
    with pytest.raises(SynthError, match="nothing to compare"):
        filter(save(graded(5)), out=tmp_path / "run", decontaminate=save([{"n": 1}], "t.jsonl"))


@pytest.mark.model
def test_real_embeddings_find_paraphrases(save, tmp_path):
    pairs = [
        ("How can I learn to play the guitar?", "How do I learn to play guitar?"),
        ("怎样才能睡得更好？", "如何才能睡得更好？"),
    ]
    others = ["What is 12 times 4?", "What is 12 times 5?", "How can I learn to play the piano?"]
    asked = [text for pair in pairs for text in pair] + others
    run = filter(save([(q, "42") for q in asked]), out=tmp_path / "run", semantic_dedup=True)
    assert [row.prompt for row in run.records()] == [pair[0] for pair in pairs] + others
    assert next(run.records()).id in next(run.rejections()).detail


@pytest.mark.model
def test_a_real_judge_gives_scores(save, tmp_path):
    source = save(
        [("Name a red fruit.", "A cherry."), ("Why is snow white?", "It scatters light.")]
    )
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    run = filter(source, out=tmp_path / "run", judge=True, min_score=1, model=model)
    assert run.manifest.usage.requests == 4
    # So small a model may answer the request instead.
    assert set(reasons(run)) <= {"no_verdict"}
    assert run.kept
    assert all(1 <= row.meta.extra["score"] <= 5 for row in run.records())
