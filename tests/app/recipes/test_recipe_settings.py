"""A recipe's setting is obeyed, or refused by name."""

import shutil

import pytest

import synth

STEP = "steps:\n  - command: generate respond\n"


@pytest.fixture
def server(serve):
    return serve(lambda body: "A plain answer.", models=["cheap", "dear"])


@pytest.fixture
def recipe(server, tmp_path):
    (tmp_path / "in.txt").write_text("Name a river.\nName a lake.\n")

    def write(text):
        top = f"input: {tmp_path / 'in.txt'}\nbase_url: {server.url}\n"
        (tmp_path / "recipe.yaml").write_text(top + text)
        return tmp_path / "recipe.yaml"

    return write


@pytest.mark.parametrize(
    ("flags", "asked"), [((), "cheap"), (("--retries", 1), "cheap"), (("--model", "dear"), "dear")]
)
def test_the_top_level_model_is_asked_unless_a_flag_names_another(
    cli, recipe, server, tmp_path, flags, asked
):
    assert cli("run", recipe(f"model: cheap\n{STEP}"), "--out", tmp_path / "run", *flags)[0] == 0
    assert [body["model"] for body in server.requests] == [asked] * 2


def test_a_none_from_python_overrules_nothing(recipe, server, tmp_path):
    path = recipe(f"model: cheap\nmax_total_tokens: 100000\n{STEP}")
    model, budget = synth.Model(name=None, base_url=None), synth.Budget(max_total_tokens=None)
    run = synth.run(path, out=tmp_path / "run", model=model, budget=budget)
    assert {body["model"] for body in server.requests} == {"cheap"}
    assert run.manifest.settings["budget"]["max_total_tokens"] == 100_000


@pytest.mark.parametrize(
    ("text", "more", "named"),
    [
        (f"model: cheap\nmodel: dear\n{STEP}", (), "'model' is given twice"),
        (f"{STEP}{STEP}", (), "'steps' is given twice"),
        (f"{STEP}    n: 1\n    n: 2\n", (), "line 6: 'n' is given twice"),
        (f"{STEP}    max-tokens: 9\n    max_tokens: 99\n", (), "'max_tokens' is given twice"),
        (f"{STEP}    strategy: self-instruct\n", (), "strategy is given twice"),
        (f"{STEP}  - {{command: filter, target: 1, n: 2}}\n", (), "'target' and 'n'"),
        (STEP, ("--set", "generate.n=1", "generate.n=2"), "'generate.n' twice"),
        (STEP, ("--set", "generate.n=1", "--set", '{"generate.n": 2}'), "'generate.n' twice"),
        (STEP, ("--set", "generate.n=1", "generate.N=2"), "'n' is given twice"),
    ],
)
def test_a_setting_given_twice_is_refused(cli, recipe, server, tmp_path, text, more, named):
    status, _, err = cli("run", recipe(text), "--out", tmp_path / "run", *more)
    assert (status, server.requests) == (2, [])
    assert named in err


@pytest.mark.model
def test_the_default_student_is_refused_chinese_documents_before_the_teacher_is_paid(
    cli, server, tmp_path
):
    pytest.importorskip("trl")
    text = "渡轮每天早上七点从北码头出发，航程四十分钟。儿童票半价，自行车可以免费带上船。"
    text += "遇到大风时，航班会提前两小时通知取消。"
    text += "候船室里有饮水机和行李寄存柜。末班船在晚上九点开出，节假日会加开一班。"
    (tmp_path / "ferry.md").write_text(f"# 渡轮须知\n\n{text}\n", "utf-8")
    words = ["run", "documents-to-model", "--input", tmp_path / "ferry.md", "--out", tmp_path / "r"]
    words += ["--base-url", server.url, "--model", "cheap"]
    status, _, err = cli(*words)
    assert (status, server.requests) == (2, [])
    assert "in Chinese" in err and "--set train.model=Qwen/" in err
    cli(*words, "--set", "train.model=HuggingFaceTB/SmolLM2-135M-Instruct")
    assert server.requests


def test_a_finished_eval_step_finds_new_weights_behind_a_served_name(cli, recipe, server, tmp_path):
    rows = "".join(f"What is part {n}?,A plain answer\n" for n in range(12))
    (tmp_path / "test.csv").write_text(f"question,answer\n{rows}")
    path = recipe(f"model: cheap\nsteps:\n  - {{command: eval, source: {tmp_path / 'test.csv'}}}\n")

    def score():
        assert cli("run", path, "--out", tmp_path / "run")[0] == 0
        return synth.Run(tmp_path / "run/steps/eval").manifest.stats["scores"]["cheap"]["contains"]

    assert score() == 1
    server.script = lambda body: "No idea."
    assert score() == 0


@pytest.mark.parametrize("own", ["backend: openai", "base_url: URL"])
def test_a_step_that_repeats_the_server_keeps_the_model(cli, recipe, server, tmp_path, own):
    path = recipe(f"model: dear\n{STEP}    {own.replace('URL', server.url)}\n")
    assert cli("run", path, "--out", tmp_path / "run")[0] == 0
    assert [body["model"] for body in server.requests] == ["dear"] * 2


def test_a_model_with_no_server_is_asked_on_the_steps(cli, recipe, server, tmp_path):
    path = recipe("")
    path.write_text(f"input: {tmp_path}/in.txt\nmodel: dear\n{STEP}    base_url: {server.url}\n")
    assert cli("run", path, "--out", tmp_path / "run")[0] == 0
    assert [body["model"] for body in server.requests] == ["dear"] * 2


def test_a_deleted_step_is_built_again_from_the_journal(cli, recipe, server, tmp_path):
    words = "run", recipe(f"model: dear\n{STEP}"), "--out", tmp_path / "run"
    cli(*words)
    shutil.rmtree(tmp_path / "run/steps/generate")
    assert cli(*words)[0] == 0
    assert (synth.Run(tmp_path / "run/steps/generate").kept, len(server.requests)) == (2, 2)


@pytest.mark.slow
def test_a_student_without_weights_is_refused_before_the_teacher_is_paid(
    cli, recipe, server, tmp_path
):
    config = pytest.importorskip("transformers").LlamaConfig(num_hidden_layers=1, hidden_size=64)
    config.save_pretrained(tmp_path / "student")
    path = recipe(f"model: dear\n{STEP}  - {{command: train, model: {tmp_path / 'student'}}}\n")
    status, _, err = cli("run", path, "--out", tmp_path / "run")
    assert (status, server.requests) == (2, []) and "no weights" in err
