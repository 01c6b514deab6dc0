"""A judge beside labels."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_server import completion, last

import synth
from synth.core.statistics import auc, threshold_for
from synth.io.runs.decisions import Decision, append_decision
from synth.text.verdicts import chance_of_a

SCORED = st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=20).map(
    lambda rows: [*rows, (3, True), (3, False)]
)
LABELS = [(5, True), (5, True), (4, True), (3, False), (3, True), (1, False)]


@given(SCORED)
def test_auc_is_the_share_of_rightly_ordered_pairs(scored):
    wins = [(a > b) + (a == b) / 2 for a, x in scored for b, y in scored if x and not y]
    assert auc(scored) == pytest.approx(sum(wins) / len(wins))


@given(SCORED, st.sampled_from([0.5, 0.75, 1]))
def test_the_threshold_is_the_lowest_that_reaches_the_precision(scored, precision):
    def reaches(least):
        kept = [mark for score, mark in scored if score >= least]
        return sum(kept) / len(kept) >= precision

    wanted = min((score for score, mark in scored if mark and reaches(score)), default=None)
    assert threshold_for(scored, precision) == wanted


@pytest.mark.parametrize(
    ("text", "chance"),
    [
        *(("A", 1), ("**B**", 0), ("Answer: B.", 0), ("Answer A", 1), ("B is better", 0)),
        *(("回答 B 更好", 0), ("A good answer is B", None), ("A or B", None), ("Both", None)),
    ],
)
def test_a_letter_is_a_verdict_only_where_it_stands_alone(text, chance):
    assert chance_of_a(text, {}) == chance


@pytest.fixture
def judge(serve):
    def script(body):
        found = re.search(r"worth (\d)", last(body))
        return found[1] if found else "5"

    server = serve(script)
    server.options = {"judge": True, "model": synth.Model(base_url=server.url)}
    return server


def rows(*marks):
    return [
        {"prompt": f"Say {at}.", "output": f"It is worth {score}.", "ok": marks[good]}
        for at, (score, good) in enumerate(LABELS)
    ]


@pytest.mark.parametrize(("marks", "label"), [((0, 1), "ok"), (("poor", "Fine"), "OK=fine")])
def test_a_column_of_labels_costs_nothing_more(judge, rows_file, tmp_path, marks, label):
    run = synth.filter(rows_file(*rows(*marks)), label=label, out=tmp_path / "o", **judge.options)
    found = run.manifest.stats["calibration"]
    assert (found["rows"], found["auc"], found["now"]["agreement"]) == (6, 7.5 / 8, 5 / 6)
    assert (found["wanted"]["threshold"], found["wanted"]["recall"]) == (4, 0.75)
    assert (run.kept, run.rejected, len(judge.requests)) == (5, 1, 12)
    assert "For precision 0.9, --min-score 4" in str(run)


def test_review_decisions_are_labels(judge, rows_file, tmp_path):
    source = rows_file(*rows(0, 1))
    run = synth.filter(source, out=tmp_path / "o", **judge.options)
    records = [*run.records(), *(drop.record for drop in run.rejections())]
    for record, (_, good) in zip(records, LABELS, strict=True):
        append_decision(run.path, Decision(id=record.id, verdict="accept" if good else "reject"))
    run = synth.filter(source, labels=run, out=run, **judge.options)
    assert (run.manifest.stats["calibration"]["auc"], len(judge.requests)) == (7.5 / 8, 12)


@pytest.mark.parametrize(
    ("marks", "message"), [(("poor", "fine"), "line 1: the label 'fine'"), ((1, 1), "0 bad ones")]
)
def test_unusable_labels_are_refused(judge, rows_file, tmp_path, marks, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.filter(rows_file(*rows(*marks)), label="ok", out=tmp_path / "o", **judge.options)
    assert not judge.requests


def test_the_judge_sees_the_passage_and_the_reference(judge, rows_file, tmp_path):
    row = {"prompt": "When?", "output": "In May.", "text_a": "It opened in May.", "gold": "May 1"}
    columns = {"passage": "text_a", "reference": "gold"}
    synth.filter(rows_file(row), columns=columns, out=tmp_path / "o", **judge.options)
    assert any("It opened in May." in last(x) and "May 1" in last(x) for x in judge.requests)


def test_pairs_measure_the_judge_by_themselves(judge, rows_file, tmp_path):
    def script(body):
        first = re.search(r"<answer A>\n(\w+)", last(body))[1]
        chance = {"Right": 0.9, "Wrong": 0.1, "Close": 0.8, "Near": 0.6}[first]
        return completion("AB"[chance < 0.5], first_token={"A": chance, "B": 1 - chance})

    judge.script = script
    sides = [("Right", "Wrong answer"), ("Wrong", "Right"), ("Close", "Near")]
    source = rows_file(*({"prompt": "Say it.", "chosen": a, "rejected": b} for a, b in sides))
    run = synth.filter(source, ask="better", out=tmp_path / "o", **judge.options)
    assert run.manifest.counts.reasons == {"judge_disagrees": 2}
    thirds = {"agreement": 2, "in_both_orders": 1, "changed_mind": 1, "longer_wins": 1.5}
    assert run.manifest.stats["comparison"] == {"pairs": 3} | {k: v / 3 for k, v in thirds.items()}


SUPPORT = [
    {"prompt": "When did it open?", "output": f"The bridge opened in {year}.", "ok": year == 1931}
    | {"passage": "The ferry is old. " * padding + "The bridge opened in 1931."}
    for year, padding in ((1931, 0), (1850, 0), (1931, 150))
]


def test_the_judge_checks_support(judge, rows_file, tmp_path):
    judge.script = lambda body: "No" if "1850" in last(body) else "Yes"
    source = rows_file(*SUPPORT, {"prompt": "Why?", "output": "It is so."})
    run = synth.filter(source, ask="supported", label="ok", out=tmp_path / "o", **judge.options)
    assert run.manifest.counts.reasons == {"unsupported": 1, "no_passage": 1}
    assert run.manifest.stats["calibration"]["auc"] == 1


@pytest.mark.model
def test_an_entailment_model_checks_support(rows_file, tmp_path):
    name = "cross-encoder/nli-deberta-v3-small"
    run = synth.filter(rows_file(*SUPPORT), entailment_model=name, label="ok", out=tmp_path / "o")
    assert [x.meta.extra["ok"] for x in run.records()] == [True, True]
    assert run.manifest.stats["calibration"]["auc"] == 1


def test_a_label_says_which_side_of_a_pair_is_the_better(judge, rows_file, tmp_path):
    def script(body):
        return "AB"[not re.search(r"<answer A>\nRight", last(body))]

    judge.script = script
    sides = [("Right", "Wrong", 1), ("Wrong", "Right one", 2)]
    source = rows_file(*({"input": "Say it.", "x": a, "y": b, "label": n} for a, b, n in sides))
    options = {"columns": {"chosen": "x", "rejected": "y"}, "label": "label=1", **judge.options}
    run = synth.filter(source, ask="better", out=tmp_path / "o", **options)
    assert [x.answer for x in run.records()] == ["Right", "Right one"]


def test_rows_that_a_label_column_calls_bad_are_judged_too(judge, rows_file, tmp_path):
    judge.script = lambda body: "Yes" if "May" in last(body) else "No"
    said = [("In May.", True), ("In June.", False)]
    row = {"prompt": "When?", "passage": "It opened in spring."}
    source = rows_file(*(row | {"output": text, "label": mark} for text, mark in said))
    run = synth.filter(source, ask="supported", label="label", out=tmp_path / "o", **judge.options)
    assert (run.kept, run.manifest.counts.reasons) == (1, {"unsupported": 1})


def test_dedup_keeps_other_pairs_for_the_same_prompt(tmp_path):
    asked = "Name the longest river of the whole wide world"
    pairs = [(asked, "Rhine"), (asked, "Thames"), (asked, "Rhine"), (f"{asked} now", "Seine")]
    rows = [{"prompt": prompt, "chosen": "Nile", "rejected": worse} for prompt, worse in pairs]
    run = synth.dedup(rows, out=tmp_path)
    assert [x.rejected[0].content for x in run.records()] == ["Rhine", "Thames", "Seine"]


@pytest.mark.model
def test_self_qa_asks_an_entailment_model_in_the_judges_place(serve, tmp_path):
    text = (
        "The Orla museum is open on Mondays. It shows boats and nets from the coast, and has a "
        "small cafe with a view of the harbour. A ticket costs five euros, and children go free. "
        "It is closed on Sundays."
    )
    (corpus := tmp_path / "orla.txt").write_text(text)
    asked = {
        "When is the Orla museum open to its visitors?": "The Orla museum is open on Mondays.",
        "Can I visit on Sundays at the Orla museum?": "The Orla museum is open on Sundays.",
    }
    listed = json.dumps({"questions": list(asked)})
    server = serve(lambda body: next((asked[x] for x in asked if x in last(body)), listed))
    options = {"entailment_model": "cross-encoder/nli-deberta-v3-small", "out": tmp_path / "o"}
    options["model"] = synth.Model(base_url=server.url)
    run = synth.generate("self-qa", corpus=corpus, questions=2, min_support=0.1, **options)
    assert [x.answer for x in run.records()] == ["The Orla museum is open on Mondays."]
    assert (run.manifest.counts.reasons, len(server.requests)) == ({"unsupported": 1}, 3)


@pytest.mark.parametrize("letter", "AB")
@pytest.mark.parametrize(
    "form", ["{}", "{}\n\nIt is more exact.", "**{}**\nAnswer B errs.", "A: {}"]
)
def test_either_letter_is_read_alike(letter, form):
    assert chance_of_a(form.format(letter), {}) == (letter == "A")
