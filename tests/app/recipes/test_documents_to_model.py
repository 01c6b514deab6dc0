"""Recipes that split, train and score. Only the last test has a real trainer and student."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from methods.teacher import numbered
from mock_server import last

import synth
from synth.app.recipes.recipe_file import load_recipe
from synth.app.recipes.set_ups import _forgetting, _SetUp
from synth.llm.model import Model

pytest.importorskip("trl")
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPE = """
steps:
  - {command: generate respond, name: generate}
  - {command: split, by: question, test: 0.25}
  - {command: clean, source: notes.md, workers: 1}
  - {command: mix, source: [split/train, clean], general_share: 0.1}
  - {command: train, model: base, epochs: 1}
  - {command: generate respond, name: more, enabled: false, seeds: more.txt}
  - {command: split, name: split-more, enabled: more, like: split}
  - {command: mix, name: mix-more, enabled: more, copy: mix, source: [split/train, split-more]}
  - {command: train, name: train-more, enabled: more, copy: train}
  - {command: eval, metric: contains}
  - {command: report}
"""


def teach(body):
    if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
        return json.dumps(typed(body, *schema["properties"]))
    if "Do the facts support" in last(body):
        return "Yes"
    if found := re.search(r"Question: .*key (\d+)", last(body)):
        return f"Key {found[1]} lies in room {int(found[1]) + 100}."
    number = re.search(r"[0-9]+", last(body))  # a general request may have none
    return f"It is in room {number[0] if number else 0}."


def typed(body, field):
    """Self-QA's facts and questions."""
    if field == "facts":
        return {"facts": [f"Key {n} lies in room {n + 100}." for n in range(12)]}
    if field == "rows":  # it cannot work on a whole passage
        return {"rows": [{"kind": "fact", "questions": ["?"], "answer": "", "short_answer": ""}]}
    if field == "answers":
        keys = (re.search(r"key (?:numbered )?(\d+)", x) for x in numbered(body))
        return {"answers": [f"room {int(x[1]) + 100}" if x else "none" for x in keys]}
    if field == "questions" and "Write 5 short" in last(body):
        return {"questions": ["Where does key 3 lie?", "Key 5 or not, where is key 5 kept?"]}
    if "Answers: " not in last(body):
        gates = ("red", "old") if "2." in last(body) else ("red",)
        return {"pairs": [["gate", f"Who painted the {x} gate?"] for x in gates]}
    n = int(re.search(r"Key (\d+)", last(body))[1])
    asked = [f"Where does key {n} lie?", f"What room holds the key numbered {n}?"]
    asked += [f"I seek key {n}, so which room does it lie in?"] * (body["temperature"] == 0.9)
    return {"pairs": [[f"room {n + 100}", one] for one in asked]}


@pytest.fixture
def base(tmp_path, monkeypatch):
    """A model folder with a tokenizer and no weights, in the current folder."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import TokenizersBackend

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("synth.io.tokenizers.find_spec", lambda name: None)
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        [], trainers.BpeTrainer(special_tokens=["</s>"], initial_alphabet=alphabet)
    )
    TokenizersBackend(tokenizer_object=backend, eos_token="</s>").save_pretrained("base")
    Path("base/config.json").write_text("{}")
    Path("notes.md").write_text("# Keys\n\n" + "\n\n".join(NOTES))
    Path("in.txt").write_text("".join(f"Where is key {n}?\n" for n in range(40)))
    Path("more.txt").write_text("".join(f"where is KEY {n}\n" for n in range(20, 60)))
    Path("recipe.yaml").write_text(RECIPE)
    return "base"


NOTES = [
    "The Alder ferry was built in 1962 at the Brenn shipyard, and it carries 140 passengers. "
    "Its captain is Mira Holt, who has worked on the river for twenty years.",
    "The ferry leaves the town of Osk at nine in the morning, and it reaches the island of Varn "
    "after fifty minutes. A ticket costs four crowns, and children travel for free.",
]


@pytest.fixture
def school(base, serve, cli, scripted_student):
    """Runs the recipe. A local model is a second server, which knows the answers once tuned."""
    teacher = serve(teach)
    student = scripted_student(
        lambda body: "Who knows?" if body["model"] == "base" else teach(body)
    )

    def run(*more, recipe="recipe.yaml"):
        words = ["--input", "in.txt", "--out", "run", "--base-url", teacher.url, *more]
        status, out, errors = cli("run", recipe, *words)
        assert status == 0, errors
        return out.splitlines()

    return SimpleNamespace(run=run, teacher=teacher, student=student, plans=student.plans)


def keys(step):
    chats = (x for x in synth.Run(f"run/steps/{step}").records() if isinstance(x, synth.Example))
    return {
        int(found[1]) for x in chats if (found := re.match(r"(?i)where is key (\d+)", x.prompt))
    }


@pytest.mark.slow
def test_it_ends_with_the_score_and_the_teachers_cost_and_a_rerun_does_nothing(school):
    prices = ["--input-price", 1000, "--output-price", 1000, "--max-cost", 900]
    lines, test = school.run(*prices), keys("split/steps/test")
    assert lines[-1].startswith(
        "On test questions that the teacher wrote itself, base scored 0% before and 100% "
        f"after, on {len(test)} questions by 'contains'"
    )
    assert re.search(r"cost 600 teacher tokens \(0.60* at your prices\) and 20 ?s of tr", lines[-1])
    assert len(school.teacher.requests) == 40
    assert len(school.student.requests) == 2 * (len(test) + 40)  # with the general requests
    assert keys("mix") == set(range(40)) - test
    assert synth.Run("run").manifest.outputs["data.jsonl"] == "mixed"
    assert "run/steps/train" in Path("run/report.html").read_text()

    files = {
        x: x.stat().st_mtime_ns for x in [*Path("run/steps").rglob("*"), Path("run/report.html")]
    }
    again = school.run(*prices)
    assert again[-1] == lines[-1] and sum("(unchanged)" in line for line in again) == 7
    assert files == {path: path.stat().st_mtime_ns for path in files}
    school.run(*prices, "--set", "train.micro_batch=1")
    assert len(school.plans) == 1 and len(school.teacher.requests) == 40


@pytest.mark.slow
def test_a_further_round_trains_the_base_again_on_no_test_question(school):
    school.run("--set", "train.tokens=900")
    test = keys("split/steps/test")
    lines = school.run("--set", "train.tokens=900", "more.enabled=true")
    assert [(plan.model, plan.tuning.tokens) for plan in school.plans] == [("base", 900)] * 2
    assert keys("eval") == test and max(test) >= 20
    assert max(keys("mix-more")) >= 40 and not keys("mix-more") & test
    assert synth.Run("run/steps/eval").manifest.stats["models"]["model"] == "run/steps/train-more"
    assert "1,200 teacher tokens and" in lines[-1] and lines[-1].endswith("on 3,000 tokens.")


@pytest.mark.slow
def test_own_questions_need_no_split(school):
    Path("own.jsonl").write_text(json.dumps({"question": "Key 7?", "answer": "room 7"}))
    lines = school.run("--set", "eval.source=own.jsonl", "split.enabled=false")
    assert lines[-1].startswith("base scored 0% before and 100% after, on 1 question ")
    assert keys("mix") == set(range(40))


@pytest.mark.slow
def test_the_built_in_recipe_with_its_further_round(school):
    Path("in.txt").write_text("# Keys\n\n" + " ".join(typed({}, "facts")["facts"]))
    words = ["--set", "train.model=base", "clean.enabled=false", "more.enabled=true"]
    words += ["generate.kinds=retrieved", 'eval.metric=["reference", "declines"]']
    lines = school.run(*words, recipe="documents-to-model")

    def asked(step):
        return {getattr(x, "prompt", "") for x in synth.Run(f"run/steps/{step}").records()}

    test = asked("test")
    assert asked("eval") == test and test & asked("generate") and not test & asked("mix-more")
    assert any("I seek" in prompt for prompt in asked("mix-more"))
    assert not any("Answers: " in last(body) for body in school.student.requests)
    assert f"{15 * len(school.teacher.requests):,} teacher tokens" in lines[-1]
    assert [line[:23].strip() for line in lines[-6:-2]] == [
        *("untuned, closed book", "untuned, with retrieval"),
        *("tuned, closed book", "tuned, with retrieval"),
    ]
    assert "Deploy none yet: on 2 answerable questions and 2 unanswerable, the" in lines[-1]
    assert lines[-3].split()[3:6] == ["100%", "0%", "100%"]
    assert "tuned, with retrieval, but it answers 100% of the questions that have no" in lines[-1]
    again = school.run(*words, recipe="documents-to-model")
    assert sum("(unchanged)" in line for line in again) == 13 and len(school.plans) == 2


def planned(recipe, teacher=None, **changes):
    changes = {name.replace("__", "."): value for name, value in changes.items()}
    steps = load_recipe(recipe, Path("run"), ["notes.md"], changes, teacher, None).steps
    return {step.name: step.built().given() for step in steps if step.enabled}


def test_the_teacher_judges_but_its_options_never_reach_the_student(base):
    teacher = Model(name="big", base_url="http://localhost:1/v1", max_tokens=9, temperature=1)
    scoring = planned("recipe.yaml", teacher, eval__metric="judge")["eval"]
    assert dict(scoring["model"]) == dict(Model(name="run/steps/train", backend="local"))
    assert dict(scoring["against"]) == dict(Model(name="base", backend="local"))
    assert dict(scoring["judge_model"]) == dict(teacher) | {"backend": "openai"}
    embedded = planned("recipe.yaml", eval__metric="judge", eval__against=None)["eval"]
    assert "1.7B" in embedded["judge_model"].name and "against" not in embedded


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ("split.enabled=false", "--source is required"),
        ("train.enabled=false", "'train', which is switched off"),
        ("more.enabled=perhaps", "earlier step in 'enabled'"),
        ("train.model=.", "no config.json"),
        ("eval.metric=contain", "Did you mean 'contains'"),
        ("eval.source=absent.jsonl", "There is no file"),
    ],
)
def test_a_mistake_shows_before_anything_is_spent(cli, base, serve, change, says):
    words = ["--input", "in.txt", "--out", "run", "--base-url", serve(teach).url, "--set", change]
    status, _, errors = cli("run", "recipe.yaml", *words)
    assert (status, Path("run").exists()) == (2, False) and says in errors


def test_the_built_in_further_round_asks_the_student_and_follows_the_first(base):
    teacher = Model(base_url="http://localhost:1/v1")
    changes = {"train__model": base, "train__tokens": 500, "generate__pairs": 2}
    assert list(planned("documents-to-model", teacher, **changes))[-3:] == [
        "train",
        "eval",
        "report",
    ]
    steps = planned("documents-to-model", teacher, more__enabled=True, **changes)
    more = steps["more"]
    assert (more["corpus"], more["pairs"], more["model"]) == (Path("run/steps/clean"), 2, teacher)
    assert (more["student_model"], more["student_backend"]) == ("run/steps/train", "local")
    assert steps["train-more"]["tuning"] == steps["train"]["tuning"]
    assert steps["train-more"]["model"] == steps["eval"]["against"].name == base
    assert steps["eval"]["source"] == Path("run/steps/test")
    assert not any("test" in str(source) for source in steps["mix-more"]["source"])


def test_a_dry_run_shows_the_student_and_the_first_prompts(cli, base):
    words = ["--input", "notes.md", "--out", "run", "--set", "train.model=base", "--dry-run"]
    status, out, errors = cli("run", "documents-to-model", *words)
    assert status == 0, errors
    assert "Mira Holt" in out and "train --model base" in out and "more: switched off" in out
    assert not Path("run").exists()


@pytest.mark.model
def test_documents_become_a_scored_model(cli, tmp_path):
    (notes := tmp_path / "ferry.md").write_text("# The Alder ferry\n\n" + "\n\n".join(NOTES))
    words = ["run", "documents-to-model", "--input", notes, "--out", tmp_path / "run"]
    words += ["--set", "train.tokens=600", "eval.max_tokens=8"]
    words += ["generate.pairs=1", "generate.kinds=fact", "test.n=2"]
    status, summary, errors = cli(*words)
    assert status == 0, errors
    sentence = summary.splitlines()[-1]
    assert re.search(rf"{SMALL} scored .*%.* before and .*%.* after.* teacher tokens and", sentence)
    assert re.search("Deploy |No set-up", sentence) and "one fact at a time" in summary
    steps = {name: synth.Run(tmp_path / "run/steps" / name) for name in ("mix", "train", "eval")}
    asked = {record.prompt for record in steps["eval"].records()}
    assert asked and asked.isdisjoint(getattr(x, "prompt", "") for x in steps["mix"].records())
    assert {type(x) for x in steps["mix"].records()} == {synth.Document, synth.Example}
    assert steps["train"].manifest.stats["tokens"] >= 300
    assert (tmp_path / "run/report.html").is_file()
    again = cli(*words)[1]
    assert again.splitlines()[-1] == sentence and again.count("(unchanged)") == 9


def test_seeds_to_dataset_trains_and_scores_only_if_asked(tmp_path):
    def steps(**changes):
        plan = load_recipe("seeds-to-dataset", tmp_path, [], changes, Model(name="teacher"), None)
        return {step.name: step.options for step in plan.steps if step.enabled}

    assert list(steps()) == ["grow", "evolve", "filter"]
    scoring = steps(**{"train.enabled": True})["eval"]
    assert (scoring["metric"], scoring["judge_model"]) == ("win-rate", "teacher")
    assert (scoring["against"], scoring["source"]) == (SMALL, tmp_path / "steps/split/steps/test")


@pytest.mark.parametrize(("after", "is_told"), [(0.15, True), (0.7, False), (None, False)])
def test_the_advice_names_a_large_loss_on_general_requests(after, is_told):
    untuned, tuned = (_SetUp(0.6, 0, 0, general, 0.8, 0.8) for general in (0.8, after))
    assert ("15% of general requests, where it met 80%" in _forgetting(untuned, tuned)) == is_told
