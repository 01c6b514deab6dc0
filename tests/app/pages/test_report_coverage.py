"""Any run on documents lists every page by its path, the uncovered ones first."""

import json
import random
import re

import pytest
from app.pages.beside_browser import served
from app.pages.test_report import source
from app.pages.test_teaching_sections import section
from methods.scripted_steps import prose, script
from methods.teacher import FERRY, MILL, OTHERS, teacher
from mock_server import last

import synth
from synth.app.reporting import coverage

LONG_HEADING = "Declaring the parameters of a path with their types, and what follows from that"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Writes pages, by their paths, into the folder `site`."""
    monkeypatch.chdir(tmp_path)

    def write(pages):
        for name, text in pages.items():
            (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        return "site"

    return write


@pytest.fixture
def generate(serve, tmp_path):
    def run(strategy, corpus, model=None, **options):
        model = synth.Model(base_url=served(serve, model or script()))
        return synth.generate(strategy, corpus=corpus, model=model, out=tmp_path / "run", **options)

    return run


def made_up(seed, sentences=10):
    return prose(random.Random(seed), "en", sentences)


def listed(run):
    """The counts of each page in coverage.jsonl."""
    pages = map(json.loads, (run.path / "coverage.jsonl").read_text("utf-8").splitlines())
    return {page.pop("document"): page for page in pages}


def restating(body):
    return f"In other words: {' '.join(reversed(re.findall('[a-z]{8}', last(body))[-30:]))}."


@pytest.mark.parametrize("strategy", ["self-qa", "backtranslation", "restate"])
def test_pages_with_one_title_stay_apart_and_dropped_ones_are_listed(site, generate, strategy):
    pages = {f"{name}/index.md": f"# Guide\n\n{made_up(name)}" for name in ("a", "b")}
    pages |= {"short.md": "# Stub\n\nToo few words.", "bare.md": "# Bare", "empty.md": ""}
    options = {"skip": ["no_subject"]} if strategy == "self-qa" else {}
    model = None
    if strategy == "restate":
        options, model = {"forms": ["paraphrase"], "skip": ["unsupported"]}, restating
    run = generate(strategy, site(pages), model, **options)
    text = section(run, "coverage")
    gaps, covered = text.split("Pages with rows")
    assert "3 of 5 pages have no row" in gaps
    assert sorted(re.findall(r"site/\S+", gaps)) == [
        f"site/{x}.md" for x in ("bare", "empty", "short")
    ]
    assert sorted(re.findall(r"site/\S+", covered)) == ["site/a/index.md", "site/b/index.md"]
    assert "Coverage 2 of 5 pages have a row" in section(run, "run")
    assert "Pages without a row: 3 of 5" in str(run)
    assert sum(page["rows"] for page in listed(run).values()) == run.kept
    assert all(0 < x["asked"] <= x["facts"] for x in listed(run).values() if x["rows"])


def test_a_page_with_nothing_but_refusals_is_not_covered(site, generate):
    def answer(body):
        fact = re.search(r"The \w+ \w+ \w+ (\w+).*?\.", last(body))
        return {"quote": fact[0], "reasoning": "", "answer": fact[1]}

    pages = {f"{n}.txt": text for n, text in enumerate([FERRY, MILL, *OTHERS])}
    model = teacher(
        questions={"questions": ["What is done there daily?"]}, answer_with_quote=answer
    )
    options = {"without_passage": 0.8, "when_absent": "decline", "distractors": 1}
    run = generate("raft", site(pages), model, **options)
    answered = {x.meta.source for x in run.records() if x.meta.extra["has_passage"]}
    assert 0 < len(answered) < run.kept
    assert {path for path, page in listed(run).items() if page["rows"]} == answered


def test_pages_that_n_did_not_reach_are_listed_and_no_share_is_claimed(site, generate):
    pages = {f"{n}.txt": made_up(n) for n in range(80)}
    run = generate("self-qa", site(pages), n=2)
    text = section(run, "coverage")
    assert set(re.findall(r"site/(\S+)", text)) == pages.keys()
    assert f"{80 - len({x.meta.source for x in run.records()})} of 80 pages have no row" in text
    assert "sentences" not in str(run) and "% of the sentences" not in section(run, "run")


def test_rows_of_one_file_are_pages_of_their_own(generate, rows_file, tmp_path):
    rows = [{"title": "Brindle ferry", "text": text} for text in (FERRY, FERRY, "A stub.")]
    run = generate("self-qa", rows_file(*rows), teacher(), pairs=1, kinds=["fact"])
    assert sorted(page["asked"] for page in listed(run).values()) == [0, 0, 3]
    assert "in.jsonl, line 3" in section(run, "coverage") and str(tmp_path) not in source(run)


def test_a_large_corpus_is_counted_whole_and_listed_in_part(site, generate, monkeypatch):
    monkeypatch.setattr(coverage, "MOST_PAGES", 4)
    run = generate(
        "self-qa", site({"good.txt": made_up(0)} | {f"{n}.txt": "Stub." for n in range(9)})
    )
    text = section(run, "coverage")
    assert "9 of 10 pages have no row" in text and len(re.findall("site/", text)) == 4
    assert "The other 6 pages are in coverage.jsonl" in text and len(listed(run)) == 10


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 1280])
def test_no_name_is_cut(site, generate, page, width):
    text = f"# Guide\n\n## {LONG_HEADING}\n\n{made_up(1)}\n\n## Other\n\n{made_up(2)}"
    path = f"{'a-rather-long-folder/' * 4}index.md"
    run = generate("self-qa", site({path: text}), skip=["no_subject"])
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(synth.report(run).path.as_uri())
    shown = page.locator("#coverage-1").inner_text()
    assert LONG_HEADING in shown and path in shown
    cut = "all => all.filter(x => x.scrollWidth > x.clientWidth + 1).length"
    assert page.locator("#coverage-1 .row > span").evaluate_all(cut) == 0


def test_every_page_of_a_real_site_is_listed(generate, data):
    site = data / "sites" / "fastapi"
    run = generate("self-qa", site, n=40, skip=["no_subject", "unsupported_words"])
    text, pages = section(run, "coverage"), [x.relative_to(site.parent) for x in site.rglob("*.md")]
    assert [path for path in pages if f" {path.as_posix()} " not in f"{text} "] == []
    asked = {row.meta.source for row in run.records()}
    assert asked and f"{len(listed(run)) - len(asked)} of {len(listed(run))} pages have no" in text
