"""The one support check obeys its options in every command that uses it."""

import json
from unittest.mock import Mock

import pytest
from methods.teacher import FERRY, MILL, OTHERS, corpus, shown, step_of, teacher
from mock_server import completion, last

import synth
from synth.checks import support

NLI = "someone/nli"
SUPPORT = 0.8  # what both checks find: over the judge's default, and under an NLI model's
JUDGE_STEPS = {"supported", "borne_out"}
ASKED = "What does the Brindle ferry cost?"
PRICE = "A ticket on the Brindle ferry costs 4 euros."
RETOLD = "Since 2009, Oda Marsh has been captain. She leaves Tarn quay, and a ticket is 4 euros."
ROW = {"prompt": ASKED, "output": PRICE, "passage": FERRY}
IN_CHINESE = (
    "青石渡轮每天早上从塔恩码头出发。青石渡轮的票价是4欧元。欧达船长从2009年起驾驶青石渡轮。"
)
FACTS = ["self-qa", "--pairs", 1, "--kinds", "fact"]
COMMANDS = ("self-qa", "self-qa --pairs", "raft", "restate", "caption-qa", "filter")


def script(body):
    """A teacher whose answers pass every rule, so that only the support check can drop them."""
    if body.get("logprobs"):
        return completion("Yes", first_token={"Yes": SUPPORT, "No": 1 - SUPPORT})
    has_image = isinstance(last(body), list)
    if has_image or not step_of(body["messages"]):  # caption-qa's step
        return json.dumps({"pairs": [{"question": ASKED, "answer": PRICE}]})
    return teacher(
        questions={"questions": [ASKED if "Brindle" in shown(body, "Subject") else "Why?"]},
        grounded_answer=PRICE,
        answer_with_quote={"quote": PRICE, "reasoning": "That is the fare.", "answer": PRICE},
        facts={"facts": ["A Brindle ferry ticket costs 4 euros."]},
        read={"answers": ["euros"]},
        ways={"items": ["Write a timeline."]},
        entity_list={"items": ["Oda Marsh", "Tarn quay"]},
        restatement=RETOLD,
    )(body)


@pytest.fixture
def entailed(monkeypatch):
    """Stands in for the entailment model. Gives the name of the model at each call."""
    calls = []

    def stand_in(name):
        def entailment(passage, text):
            calls.append(name)
            return SUPPORT, 0

        return Mock(side_effect=entailment)

    monkeypatch.setattr(support, "Entailment", stand_in)
    return calls


@pytest.fixture
def run_command(cli, serve, rows_file, tmp_path, entailed):
    """Runs one of `COMMANDS`. Gives the run, its summary, and the requests for a verdict."""
    server = serve(script)

    def words_of(command, options):
        if command == "filter":
            by_judge = ["--judge", "--ask", "supported"] if "judge" in options else []
            return ["filter", rows_file(ROW), *by_judge]
        if command == "caption-qa":
            captions = rows_file({"image": "ferry.jpg", "caption": FERRY})
            return ["generate", command, "--captions", captions]
        texts = [FERRY, MILL, *OTHERS] if command == "raft" else [FERRY]
        if command == "self-qa --pairs":  # only a translated fact needs the check
            return ["generate", *FACTS, "--lang", "en", *corpus(tmp_path, IN_CHINESE)]
        return ["generate", command, *corpus(tmp_path, *texts)]

    def run(command, *options, out="run"):
        server.requests = []
        common = ["--out", tmp_path / out, "--base-url", server.url]
        _, summary, error = cli(*words_of(command, options), *options, *common)
        assert (tmp_path / out / "rejected.jsonl").exists(), error
        verdicts = [body for body in server.requests if step_of(body["messages"]) in JUDGE_STEPS]
        return synth.Run(tmp_path / out), summary, verdicts

    return run


def unsupported(run):
    return [drop.detail for drop in run.rejections() if drop.reason == "unsupported"]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_named_entailment_model_checks_at_min_support(run_command, entailed, command):
    run, summary, verdicts = run_command(command, "--entailment-model", NLI, "--min-support", 0.75)
    assert (run.kept > 0, unsupported(run), verdicts, set(entailed)) == (True, [], [], {NLI})
    assert f"Support was checked by the entailment model {NLI}, at --min-support 0.75." in summary
    assert "by the judge" not in summary

    run, summary, verdicts = run_command(command, "--entailment-model", NLI, out="default")
    assert (run.kept, set(unsupported(run)), verdicts) == (0, {"its entailment is 0.80"}, [])
    assert "at --min-support 0.9." in summary


@pytest.mark.parametrize("command", COMMANDS)
def test_the_judge_checks_at_min_support(run_command, entailed, command):
    run, summary, verdicts = run_command(command, "--entailment-model", "judge")
    assert (run.kept > 0, unsupported(run), bool(verdicts)) == (True, [], True)
    assert "Support was checked by the judge, at --min-support 0.7." in summary

    strict = ["--entailment-model", "judge", "--min-support", 0.85]
    run, summary, _ = run_command(command, *strict, out="strict")
    assert (run.kept, set(unsupported(run))) == (0, {"the judge's yes is 0.80"})
    assert "Support was checked by the judge, at --min-support 0.85." in summary
    assert (entailed, "entailment model" in summary) == ([], False)


@pytest.mark.parametrize("command", ["self-qa", "raft", "caption-qa"])
def test_another_min_support_reuses_the_journalled_support(run_command, entailed, command):
    run_command(command, "--entailment-model", NLI, "--min-support", 0.75)
    entailed.clear()
    run, summary, _ = run_command(command, "--entailment-model", NLI, "--min-support", 0.85)
    assert (run.kept, run.manifest.usage.sent, entailed) == (0, 0, [])
    assert f"the entailment model {NLI}, at --min-support 0.85." in summary


def test_the_default_is_the_entailment_model_where_it_is_installed(run_command, monkeypatch):
    assert "checked by the judge" in run_command("self-qa", out="without")[1]
    monkeypatch.setattr(support, "find_spec", lambda name: True)
    assert support.DEFAULT_ENTAILMENT_MODEL in run_command("self-qa")[1]
    assert "checked by the judge" in run_command("self-qa", "--judge-model", "mock", out="named")[1]
    # A folder keeps the check that it was made with.
    assert "checked by the judge" in run_command("self-qa", out="without")[1]


@pytest.mark.parametrize(
    ("chances", "kept", "is_judged"),
    [((0.95, 0), 1, False), ((0.01, 0.95), 0, False), ((0.01, 0.5), 1, True)],
)
def test_by_default_the_judge_gets_what_the_entailment_model_cannot_tell(
    run_command, monkeypatch, chances, kept, is_judged
):
    monkeypatch.setattr(support, "find_spec", lambda name: True)
    monkeypatch.setattr(support, "Entailment", lambda name: Mock(return_value=chances))
    run, summary, verdicts = run_command("self-qa")
    assert (run.kept, bool(verdicts)) == (kept, is_judged)
    assert ("where that could not tell, by the judge" in summary) == is_judged


def test_a_bare_value_is_never_left_to_the_entailment_model(serve, tmp_path, entailed):
    server = serve(lambda body: script(body) if script(body) != PRICE else "4 euros.")
    options = {"entailment_model": NLI, "model": synth.Model(base_url=server.url)}
    run = synth.generate(
        "self-qa", corpus=corpus(tmp_path, FERRY)[1], out=tmp_path / "a", **options
    )
    assert ([row.answer for row in run.records()], entailed) == (["4 euros."], [])
    rows = [ROW | {"output": answer} for answer in ("4 euros.", "5 euros.")]
    run = synth.filter(rows, entailment_model=NLI, out=tmp_path / "b")
    assert [row.answer for row in run.records()] == ["4 euros."]


def test_a_skipped_check_runs_nothing_and_is_not_in_the_summary(run_command, entailed):
    options = ["--entailment-model", NLI, "--skip", "unsupported"]
    run, summary, verdicts = run_command("self-qa", *options)
    assert (run.kept, entailed, verdicts, "Support was" in summary) == (1, [], [], False)


def test_an_image_is_checked_by_the_judge_at_min_support(serve, tmp_path, entailed):
    pytest.importorskip("PIL.Image").new("RGB", (64, 64)).save(image := tmp_path / "ferry.png")
    captions = [{"image": str(image), "caption": FERRY}]
    options = {"entailment_model": NLI, "min_support": 0.85, "out": tmp_path / "run"}
    model = synth.Model(base_url=serve(script).url)
    run = synth.generate("caption-qa", captions=captions, show_image=True, model=model, **options)
    assert (unsupported(run), entailed) == (["the judge's yes is 0.80"], [])
    assert "Support was checked by the judge, at --min-support 0.85." in str(run)


def test_a_recipe_says_which_check_ran(serve, tmp_path, entailed):
    step = {"command": "generate self-qa", "entailment_model": NLI, "min_support": 0.75}
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(json.dumps({"input": str(corpus(tmp_path, FERRY)[1]), "steps": [step]}))
    run = synth.run(recipe, model=synth.Model(base_url=serve(script).url), out=tmp_path / "run")
    assert f"checked by the entailment model {NLI}, at --min-support 0.75." in str(run)


def test_an_entailment_model_that_cannot_load_is_refused_before_any_request(serve, tmp_path):
    pytest.importorskip("transformers")
    server, empty = serve(script), tmp_path / "empty"
    empty.mkdir()
    options = {"corpus": corpus(tmp_path, FERRY)[1], "out": tmp_path / "run"}
    options["model"] = synth.Model(base_url=server.url)
    with pytest.raises(synth.SynthError, match="could not be loaded"):
        synth.generate("self-qa", entailment_model=str(empty), **options)
    assert server.requests == []
    assert synth.generate("self-qa", **options).kept == 1  # the folder does not keep that name
