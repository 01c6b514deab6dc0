"""The plug-in in docs/plugins.md, exactly as it is printed there."""

import re
import shlex
from pathlib import Path

import pytest
from mock_server import last

PAGE = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1]


def model(body):
    if "Yes or No" in last(body):
        return "No" if "jargon" in last(body) else "Yes"
    return "Dense jargon." if "monad" in last(body) else f"Simply put: {last(body)[::-1]}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("glossary.py").write_text(block("python"))
    Path("terms.txt").write_text("tide\nmonad\n{{ 7 * 7 }}\n")


def test_the_documented_command(generate):
    assert len(block("python").splitlines()) < 40
    words = shlex.split(block("sh"))[2:-2]
    run = generate(*words, model=model)
    assert [row.prompt for row in run.kept] == [
        "What does 'tide' mean?",
        "What does '{{ 7 * 7 }}' mean?",
    ]
    assert (run.kept[0].meta.strategy, run.kept[0].meta.extra) == (
        "glossary",
        {"reader": "a child"},
    )
    assert run.reasons == {"unclear"}
    skipping = generate(*words, "--skip", "unclear", model=model)
    assert (len(skipping.kept), skipping.sent) == (3, [])
    assert generate(*words, "--max-total-tokens", 1, out="capped", model=model).status == 3
    assert "===== clear =====" in generate(*words, "--dry-run").stdout
    chats = generate(*words, "--turns", 2, model=model).kept
    assert [len(chat.messages) for chat in chats] == [4, 4]
    assert "--reader" in generate(*words, "--reader", "a cat", model=model).stderr
    kind = generate(*words, "--system", "Be kind.", out="kind", model=model)
    assert kind.sent[0][0] == {"role": "system", "content": "Be kind."}
    (dropped,) = (row["record"] for row in kind.rejected)
    assert (dropped["messages"][0], dropped["meta"]["strategy"]) == (kind.sent[0][0], "glossary")
    Path("terms.txt").write_text("ebb\n")
    assert "--terms" in generate(*words, model=model).stderr


def test_keeping_something_else_is_explained(generate):
    Path("glossary.py").write_text(block("python").replace("keep(example)", "keep(text)"))
    run = generate("glossary.py:Glossary", "--terms", "terms.txt", model=model)
    assert (run.status, "glossary kept a str" in run.stderr) == (2, True)


def test_an_entry_point(cli, generate, tmp_path, monkeypatch):
    package = tmp_path / "my_package"
    package.mkdir()
    Path("glossary.py").rename(package / "glossary.py")
    (name, target) = re.search(r'(\w+) = "(.*)"', block("toml")).groups()
    info = tmp_path / "my_package-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[synth.strategies]\n{name} = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "You have a list of terms" in cli("generate", "--help")[1]
    assert "whom the explanations are for" in cli("generate", "glossary", "--help")[1]
    assert len(generate("glossary", "--terms", "terms.txt", model=model).kept) == 2


def test_the_documented_typed_method(generate):
    source = re.findall(r"```python\n(.*?)```", PAGE, re.S)[1]
    Path("tickets.py").write_text(source)
    triage = '{"team":"billing","summary":"Charged twice."}'
    run = generate(
        "tickets.py:Tickets", model=lambda body: triage if "response_format" in body else last(body)
    )
    assert len(source.splitlines()) < 30
    assert [row.answer for row in run.kept] == [triage] * 2


def test_a_plug_in_explains_its_rules(cli, generate):
    sentences = '{"circular": "It leans on 100% of the term.", "unclear": "A reader is lost."}'
    Path("glossary.py").write_text(block("python").replace('("circular", "unclear")', sentences))
    _, full_help, _ = cli("generate", "glossary.py:Glossary", "--help-all")
    assert "It leans on 100% of the term." in full_help
    generate("glossary.py:Glossary", "--terms", "terms.txt", model=model)
    cli("report", "run")
    assert "A reader is lost." in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("right", "slip", "message"),
    [
        ("work.keep(example)", "return example", "Pass it to work.keep"),
        ("    terms: str", "    language: int = 1\n    terms: str", "rename its option 'language'"),
        ("    terms: str", "    passes: int = 1\n    terms: str", "rename its option 'passes'"),
        ('("reader",)', '("raeder",)', "Did you mean 'reader'"),
        ('ask("explain"', 'ask("explian"', "Did you mean 'explain'"),
        (
            "        work.keep(example)",
            "    def make(self, term, work):\n        pass",
            "async def",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_newcomers_slip_is_named(generate, right, slip, message):
    Path("glossary.py").write_text(block("python").replace(right, slip))
    run = generate("glossary.py:Glossary", "--terms", "terms.txt", model=model)
    assert (run.status, message in run.stderr) == (2, True), run.stderr


def test_any_value_can_be_shown_as_the_rejected_record(generate):
    source = block("python").replace("> 3, example)", "> -1, {'term': term})")
    Path("glossary.py").write_text(source)
    run = generate("glossary.py:Glossary", "--terms", "terms.txt", model=model)
    assert run.rejected[0]["record"].startswith('{"term":')
