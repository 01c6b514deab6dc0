"""Each tutorial's own commands, on fewer rows and a scripted model."""

import csv
import io
import json
import random
import re
import shlex
import shutil
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
from curate.media.test_media import picture, sound
from llama_cpp_server import llama_server
from methods import task_teacher, teacher
from methods.scripted_steps import pairs, script, step_of, typed, words
from mock_server import last
from training.tuning.test_train import make_model

import synth
from synth.text.embeddings import DEFAULT_EMBEDDER, Embedder
from synth.text.shapes import sample_value

ROOT = Path(__file__).parents[3]
TUTORIALS = ROOT / "docs/tutorials"
STUDENT = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = pytest.mark.model  # for the tokenizer and the embedder


@pytest.fixture
def follow(cli, serve, tmp_path, monkeypatch):
    """Runs a page's `sh` blocks, and holds each `text` block to what the block before it printed.

    `changes` replaces words of the commands. `synth review` would block, so `review(run)` gives
    the verdicts by id instead. The result is what the last `sh` block printed.
    """

    def command(line, changes, review):
        program, *arguments = shlex.split(line)
        if program == "llama-server":
            file, port = (arguments[arguments.index(x) + 1] for x in ("-m", "--port"))
            changes[f"http://localhost:{port}/v1"] = servers.enter_context(llama_server(file))
            return ""
        assert program == "synth"
        arguments = shlex.split(" ".join(changes.get(x, shlex.quote(x)) for x in arguments))
        if arguments[0] == "review":
            run = synth.Run(arguments[1])
            decisions = (json.dumps({"id": id, "verdict": x}) for id, x in review(run).items())
            (run.path / "review.jsonl").write_text("\n".join(decisions) + "\n")
            return ""
        status, printed, errors = cli(*arguments)
        assert status == 0, f"{line}\n{errors}"
        return printed

    def run(page, model=None, changes=(), review=None):
        for folder in ("examples", "seeds"):
            shutil.copytree(ROOT / folder, tmp_path / folder)
        changes = dict(changes) | ({"http://localhost:8000/v1": serve(model).url} if model else {})
        for language, lines in blocks(page):
            if language == "sh":
                printed = "".join(command(line, changes, review) for line in lines.splitlines())
            elif language == "text":
                assert [line for line in lines.splitlines() if line not in printed] == [], printed
        return printed

    monkeypatch.chdir(tmp_path)
    with ExitStack() as servers:
        yield run


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (TUTORIALS / page).read_text(encoding="utf-8"), re.S)


def rows_of(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def reject_the_first(run):
    return {next(iter(run.records())).id: "reject"}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """One random layer in the student's place."""
    from transformers import AutoTokenizer

    folder = make_model(tmp_path_factory.mktemp("tiny"))
    AutoTokenizer.from_pretrained(STUDENT).save_pretrained(folder)  # for its chat template
    return folder


def test_every_tutorial_has_a_test():
    followed = re.findall(r'follow\(\s*"([\w-]+\.md)"', Path(__file__).read_text(encoding="utf-8"))
    assert sorted(followed) == sorted(page.name for page in TUTORIALS.iterdir())


def test_documents_taught_and_scored(follow, tiny):
    sentences = {}

    def questions(body):
        sentence = re.search(r"\S.*?\.", teacher.shown(body, "Passage"))[0]
        sentences[question := f"How does it go on at Fernhollow, {sentence[:20]}?"] = sentence
        return {"questions": [question]}

    def read(body):
        asked = (
            sentences.get(x, teacher.shown(body, r"Text.*?\)")) for x in teacher.numbered(body)
        )
        return {"answers": [x.split()[-1] for x in asked]}

    model = teacher.teacher(
        questions=questions,
        read=read,
        grounded_answer=lambda body: sentences[teacher.shown(body, "Question")],
        yes_no={"detail": "", "question": "Is it so?", "other": ""},
        how_to={"questions": ["How is it done?"]},
        unanswerable={"questions": ["Who paints Neptune's zeppelins?"]},
    )
    smaller = f"--set train.model={tiny} train.tokens=600 eval.max_tokens=4"
    changes = {
        "runs/taught": f"runs/taught {smaller}",
        "runs/scores": "runs/scores --max-tokens 4",
        STUDENT: str(tiny),
    }
    follow("documents.md", model, changes)
    assert synth.Run("runs/taught/steps/generate").kept > 16
    assert Path("runs/taught/report.html").is_file()
    assert len(synth.Run("runs/taught").manifest.stats["table"]) == 4
    for run in ("runs/taught/steps/eval", "runs/scores"):
        assert set(synth.Run(run).manifest.stats["scores"]) >= {
            "runs/taught/steps/train",
            str(tiny),
        }


def test_a_task_tuned_and_served(follow, monkeypatch):
    known = dict(csv.reader((ROOT / "examples/routing_test.csv").read_text("utf-8").splitlines()))
    model = task_teacher.teacher(solve=lambda text: known.get(text) or text.split()[-1])
    monkeypatch.setattr("sys.stdin", io.StringIO("Where is my order?\n"))
    smaller = "--set generate.n=24 baseline.epochs=1 train.epochs=3 eval.max_tokens=4"
    smaller += " train.learning_rate=3e-4"  # it has only a few steps to learn in
    follow(
        "task.md",
        model,
        {
            "examples/routing.yaml": f"examples/routing.yaml {smaller}",
            "runs/served": "runs/served --max-tokens 4",
        },
    )
    folder, served = (
        [next(iter(row.meta.extra["eval"]["answers"].values()))["text"] for row in run.records()]
        for run in map(synth.Run, ("runs/router/steps/eval", "runs/served"))
    )
    labelled = [answer for answer in folder if answer in known.values()]
    assert len(labelled) > 0.8 * len(folder)  # after so few steps, it may give a word of its own
    assert sum(x == y for x, y in zip(folder, served, strict=True)) >= 22


def test_seeds_grown(follow):
    rng = random.Random(0)
    model = script(
        classify="Yes",
        input_first=lambda _: typed(examples=[{"input": "", "output": f"{words(rng, 'en')}."}]),
        answer=lambda _: f"It is the {words(rng, 'en')}.",
    )
    follow("seeds.md", model, {"1000": "20", "300": "5"})
    assert (synth.Run("runs/grown").kept, synth.Run("runs/harder").kept) == (20, 5)
    assert len(rows_of("data/train.jsonl")) == synth.Run("runs/dataset").kept > 0


def test_chats_encoded(follow):
    def restore(run):
        return {drop.record.id: "accept" for drop in run.rejections() if drop.reason == "pii"}

    follow("chats.md", review=restore)
    assert len(json.loads(Path("data/chats.json").read_text(encoding="utf-8"))) == 9


def test_a_corpus_cleaned(follow):
    follow("corpus.md")
    assert sum("[EMAIL]" in row["text"] for row in rows_of("data/corpus.jsonl")) == 1
    assert synth.Run("runs/fitted").kept > synth.Run("runs/strict").kept


def test_pairs_made_and_trained_on(follow, tiny):
    drawn = Counter()

    def model(body):
        asked, opening = last(body), body["messages"][0]["content"]
        if opening.startswith("You score"):
            return "5" if "Gladly" in asked else "2"
        if opening.startswith("You compare"):
            return "A" if "<answer A>\nGladly" in asked else "B"
        drawn[asked] += 1
        return "Gladly, here it is." if drawn[asked] == 1 else "Go away."

    changes = {"50": "12", STUDENT: f"{tiny} --epochs 1"}
    follow("preferences.md", model, changes, reject_the_first)
    assert "by DPO" in str(synth.Run("runs/dpo"))
    pairs = rows_of("data/pairs.jsonl")
    assert [pair["rejected"][0]["content"] for pair in pairs] == ["Go away."] * 11


def test_answers_verified(follow):
    tries = count()

    def model(body):
        a, b = map(int, re.findall(r"\d+", last(body)))
        attempt = next(tries)
        return f"{words(random.Random(attempt), 'en')}. The answer is {a * b + attempt % 2}."

    follow("verified-answers.md", model)
    assert len(rows_of("data/solved.jsonl")) == 24
    assert synth.Run("runs/solved").manifest.counts.reasons == {"failed_check": 24}


def test_a_judge_checked(follow):
    def model(body):
        if body["messages"][0]["content"].startswith("You score"):
            return "3" if "No idea." in last(body) else "5"
        return "No idea." if len(last(body)) % 3 == 0 else "Here is a sound answer."

    def decide(run):
        rows = list(run.records())[:50]
        return {x.id: "reject" if x.answer == "No idea." else "accept" for x in rows}

    printed = follow("judge.md", model, review=decide)
    assert re.search(r"Against 50 labels.* AUC 1.000.*\nNow, .*\nFor precision 0.9, ", printed)
    assert {row.answer for row in synth.Run("runs/judged").records()} == {"Here is a sound answer."}


def test_audio_and_images(follow, tmp_path):
    for folder in ("recordings", "photos"):
        (tmp_path / folder).mkdir()
    sound(tmp_path / "recordings/talk.wav", 25)
    sound(tmp_path / "recordings/silence.wav", 2, volume=0)
    for seed, name in enumerate(["shed", "pond"]):
        picture(tmp_path / f"photos/{name}.jpg", seed)
    (tmp_path / "captions.csv").write_text(dict(blocks("media.md"))["csv"])

    def about_the_caption(body):
        return pairs(("What is happening here?", re.search(r"^- (.*)", last(body), re.M)[1]))

    follow("media.md", script(pairs=about_the_caption), review=reject_the_first)
    assert len(list(Path("runs/clips/clips").iterdir())) == 3
    (row,) = json.loads(Path("data/photos.json").read_text())
    assert row["conversations"][0]["value"].startswith("<image>")
    assert Path(row["images"][0]).is_file()


def test_a_table_repaired(follow):
    follow("table.md", lambda _: "No")
    assert [cell["value"] for cell in rows_of("runs/checked/data.jsonl")] == ["Swedn"]
    rows = csv.DictReader(Path("runs/repaired/table.csv").read_text("utf-8-sig").splitlines())
    assert Counter(row["country"] for row in rows) == {"Sweden": 8, "Ireland": 8, "Poland": 8}


def test_tickets_and_tool_calls(follow):
    rng, categories = random.Random(0), {}
    problems = {"billing": "charge|refund|invoice", "shipping": "parcel|box", "other": ""}

    def model(body):
        asked, schema = last(body), body.get("response_format", {}).get("json_schema", {})
        if order := re.search(r"order (\d{5})", asked):
            categories[order[1]] = next(x for x, sign in problems.items() if re.search(sign, asked))
            return f"{words(rng, 'zh' if '中文' in asked else 'en')} {order[1]}"
        if asked.startswith("File this"):
            order = re.search(r"\d{5}", asked)[0]
            return json.dumps({"category": categories[order], "order": int(order), "summary": "A."})
        if not schema:
            fixed = {"fits": "Yes", "could_help": "No", "result": "{}"}
            return fixed.get(step_of(body["messages"])) or words(rng, "en")
        value = sample_value(schema["schema"], words(rng, "en", 1))
        for call in (x for name, x in value.items() if name.startswith("call")):
            fresh = {"order": rng.randint(100, 999), "date": f"2031-03-{rng.randint(10, 28)}"}
            call |= {name: fresh[name] for name in fresh if name in call}
        told = f"{words(rng, 'en')} {json.dumps(value)}"
        if "question" in value:
            value |= {"request": words(rng, "en"), "question": "Which?", "reply": told}
        return json.dumps(
            value | {"request": told} if "call_1" in value and "reply" not in value else value
        )

    printed = follow("tickets.md", model, {"2000": "30", "500": "20"})
    rows = synth.Run("runs/tickets").to_pandas()
    assert Counter(rows.category) == {"billing": 12, "shipping": 12, "other": 6}
    assert Counter(rows.lang) == {"en": 21, "zh": 9}
    assert "kept 50, rejected 0" in printed
    assert "written into its answer" in printed


@pytest.fixture
def embedder():
    """Downloaded before the mock takes the Hub's place."""
    Embedder(DEFAULT_EMBEDDER)


def test_the_best_rows_published(follow, embedder, hub, tmp_path):
    rng = random.Random(0)
    (tmp_path / "chats").mkdir()
    for name in "ab":
        rows = [{"prompt": f"Is {words(rng, 'en')} {n}?", "output": "It is."} for n in range(150)]
        (tmp_path / f"chats/{name}.json").write_text(json.dumps(rows))
    changes = {"5000": "100", "my-org/best-chats": "org/set"}
    follow("best-rows.md", lambda _: rng.choice("2345"), changes)
    published = hub.rows("train") + hub.rows("test")
    assert (len(published), len({row["topic"] for row in published})) == (100, 20)
    assert hub.private
