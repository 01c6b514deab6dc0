import json
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

import synth
from synth import Document, Example
from synth.core.records import Ids, Meta, digest
from synth.curate.splitting.division import Division, Rule
from synth.io.runs.decisions import Decision, append_decision

BY = st.sampled_from(["passage", "document", "family", "question"])
SHARES, SEEDS = st.floats(0.05, 0.95), st.integers(0, 1000)


def row(passages, question):
    """As Self-QA writes it. A document has ten passages."""
    ids = [digest(f"Passage {number}") for number in sorted(passages)]
    extra = {"passage": " ".join(f"Passage {number}" for number in sorted(passages))}
    extra |= {"document": f"Book {min(passages) // 10}", **({"parents": ids} if ids[1:] else {})}
    example = Example.of(f"Question {question}?", str(ids), numbers=sorted(passages), **extra)
    example.meta.parent = ids[0]
    return example


ROWS = st.lists(
    st.builds(row, st.sets(st.integers(0, 40), min_size=1, max_size=2), st.integers(0, 30)),
    max_size=40,
)


def divided(records, by, share, seed):
    ids = Ids()
    stamped = [ids.stamp(record.model_copy()) for record in records]
    return stamped, Division(lambda: stamped, Rule(share, by, seed))


def sides_of(records, by, share, seed):
    stamped, division = divided(records, by, share, seed)
    sides = division.sides(share)
    return [None if one.id in sides.neither else one.id in sides.test for one in stamped]


def each_asks_its_own(rows):
    return [row(one.meta.extra["numbers"], n) for n, one in enumerate(rows)]


@given(ROWS, BY, SHARES, SEEDS, st.randoms())
def test_the_order_of_the_input_changes_nothing(rows, by, share, seed, random):
    shuffled = random.sample(rows, len(rows))
    after = dict(zip(map(id, shuffled), sides_of(shuffled, by, share, seed), strict=True))
    assert sides_of(rows, by, share, seed) == [after[id(one)] for one in rows]


@given(ROWS, ROWS, BY, SHARES, SEEDS, st.randoms())
def test_a_side_holds_when_unrelated_prompts_are_added(rows, more, by, share, seed, random):
    grown = each_asks_its_own(rows + more)
    rows = grown[: len(rows)]
    random.shuffle(grown)
    after = dict(zip(map(id, grown), sides_of(grown, by, share, seed), strict=True))
    for one, side in zip(rows, sides_of(rows, by, share, seed), strict=True):
        # It waits unused until another row shows what document its second passage is in.
        waited = side is None and by == "document"
        assert waited or side == after[id(one)]


@given(ROWS, BY, SHARES, SEEDS)
def test_no_group_or_prompt_is_on_both_sides(rows, by, share, seed):
    seen = {True: set(), False: set(), None: set()}
    for one, side in zip(rows, sides_of(rows, by, share, seed), strict=True):
        extra = one.meta.extra
        groups = {"document": [n // 10 for n in extra["numbers"]], "question": [one.prompt]}
        seen[side].update(groups.get(by, extra["numbers"]), [one.prompt])
        is_repeated = sum(other.prompt == one.prompt for other in rows) > 1
        assert side is not None or "parents" in extra or is_repeated
    assert not seen[True] & seen[False]


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=25), SHARES, SEEDS)
def test_relatives_never_face_each_other(links, share, seed):
    metas = [Meta(extra={"root": f"{to}"}) if root else Meta(parent=f"{to}") for to, root in links]
    examples = [
        Example(id=str(i), messages=Example.of(f"Task {i}").messages, meta=meta)
        for i, meta in enumerate(metas)
    ]
    families = {i: {i} for i in range(41)}
    for child, (parent, _) in enumerate(links):
        joined = families[child] | families[parent]
        families |= dict.fromkeys(joined, joined)
    sides = dict(enumerate(sides_of(examples, "family", share, seed)))
    assert not any({True, False} <= set(map(sides.get, family)) for family in families.values())


@given(ROWS, BY, SHARES, SEEDS)
def test_the_nearest_share_fills_both_sides(rows, by, share, seed):
    rows = each_asks_its_own(rows)
    is_whole = {True, False} <= set(sides_of(rows, by, share, seed))
    nearest = divided(rows, by, share, seed)[1].nearest_share()
    assert (nearest == share) == is_whole
    assert nearest is None or {True, False} <= set(sides_of(rows, by, nearest, seed))


@pytest.fixture
def split(tmp_path):
    """Splits rows. The run gains `train` and `test`, lists of records."""
    numbers = count()

    def run(rows, **options):
        name = tmp_path / f"split{next(numbers)}"
        lines = [json.dumps(r if isinstance(r, dict) else r.to_row()) for r in rows]
        name.with_suffix(".jsonl").write_text("\n".join(lines))
        run = synth.split(name.with_suffix(".jsonl"), out=name, **options)
        run.train, run.test = (
            list(synth.Run(name / "steps" / s).records()) for s in ("train", "test")
        )
        return run

    return run


@pytest.mark.parametrize("column", ["context", "Passage", "passage_id", "input", "上下文"])
@pytest.mark.parametrize("as_chat", [False, True])
def test_imported_rows_are_grouped_by_their_passage(split, column, as_chat):
    def imported(n):
        asked = Example.of(f"Q{n}", str(n // 5)).content()
        return (asked if as_chat else {"question": f"Q{n}", "answer": str(n // 5)}) | {
            column: f"Text {n // 5}"
        }

    run = split([*map(imported, range(200)), {"colour": "red"}], test=0.25)
    assert (run.kept, run.rejected) == (200, 1) and 20 <= len(run.test) <= 80
    assert not {one.answer for one in run.train} & {one.answer for one in run.test}


def test_rows_that_name_no_group_are_counted(split):
    rows = [
        {"question": f"Q{n}", "answer": "A", "context": f"Text {n}" * (n < 30)} for n in range(40)
    ]
    assert "name no passage: 10." in str(split(rows, test=0.5))
    assert "name no document: 40." in str(split(rows, test=0.5, by="document"))


def test_a_question_has_one_side_however_it_is_spelt_or_wrapped(split):
    rows = [
        example
        for n in range(40)
        for example in (
            Example.of(f"Who built 第{n}桥?", str(n)),
            Example.of(f"who  BUILT 第{n}桥？", str(n)),
            Example.of("Passages, then a question", str(n), question=f"Who built 第{n}桥"),
        )
    ]
    run = split(rows, by="question", test=0.3)
    assert not {one.answer for one in run.train} & {one.answer for one in run.test}


def test_a_document_goes_with_what_was_made_from_it(split):
    books = [Document(text=f"Text {n}", meta=Meta(extra={"title": f"Book {n}"})) for n in range(20)]
    rows = [*books, *(row({n}, n) for n in range(0, 200, 5))]
    run = split(rows, by="document", test=0.4)
    assert len(run.test) == 3 * sum(isinstance(one, Document) for one in run.test)


def test_a_row_with_passages_on_both_sides_is_left_unused(split):
    run = split([row({n, n + 1}, n) for n in range(40)], test=0.5)
    unused = run.manifest.counts.unused
    assert unused > 5 and unused + run.kept == 40 and f"unused.jsonl: {unused}." in str(run)


def test_an_empty_side_is_refused_or_mended_and_a_later_split_agrees(split):
    rows = [row({n}, n) for n in range(3)]
    with pytest.raises(synth.SynthError, match="leaves the test side empty") as refusal:
        split(rows, test=0.001)
    advised = float(str(refusal.value).split("Use --test ")[1].partition(",")[0])
    mended = split(rows, test=0.001, never_empty=True)
    assert split(rows, test=advised).test == mended.test and "left a side empty" in str(mended)
    later = split(mended.test, like=mended)
    assert later.test == mended.test and "The train side is empty" in str(later)
    with pytest.raises(synth.SynthError, match="fewer than two"):
        split([row({1}, n) for n in range(3)], never_empty=True)


def test_decisions_are_respected_and_the_folder_names_its_sides(cli, split, tmp_path):
    first = split([row({n}, n) for n in range(60)], test=0.2)
    train = first.path / "steps/train"
    append_decision(train, Decision(id=first.train[0].id, verdict="reject"))
    again = synth.split(train, out=tmp_path / "again", test=0.5, seed=1)
    assert again.kept == len(first.train) - 1
    status, _, error = cli("dedup", first.path, "--out", tmp_path / "out")
    assert status == 2 and str(train) in error
    assert cli("split", train, "--out", first.path)[0] == 2


def test_no_training_context_has_the_paragraph_that_answers_a_test_row(tmp_path):
    def paragraph(n):
        return (
            f"The keeper of lighthouse {n} rings bell {n} at dawn, and then rows out to the buoys."
        )

    rows = [
        {
            "question": f"What does the keeper of lighthouse {n} ring?",
            "context": "\n\n".join(paragraph((n + step) % 60) for step in (7, 0, 20)),
            "answer": f"He rings bell {n}.",
        }
        for n in range(60)
    ]
    synth.split(rows, test=0.2, out=tmp_path)
    train, test = (list(synth.Run(tmp_path / "steps" / x).records()) for x in ("train", "test"))
    held = [paragraph(row.answer.split()[-1].rstrip(".")) for row in test]
    assert len(train) > 20 and held
    assert not any(text in row.prompt for text in held for row in train)


def test_a_context_that_says_nothing_ties_no_rows_and_unread_rows_are_named(tmp_path):
    rows = [{"question": f"Why {n}?", "context": "N/A", "answer": "So."} for n in range(40)]
    assert synth.split(rows, out=tmp_path / "a").kept == 40
    with pytest.raises(synth.SynthError, match="40 rows cannot be read"):
        synth.split([row | {"context": [[1], [2]]} for row in rows], out=tmp_path / "b")


def test_like_takes_one_group_beside_an_unread_row(tmp_path):
    rows = [{"question": f"Why {n}?", "answer": "So."} for n in range(40)]
    synth.split(rows, out=tmp_path / "a")
    more = [rows[0], rows[1] | {"context": [[1], [2]]}]
    run = synth.split(more, like=tmp_path / "a", out=tmp_path / "b")
    assert (run.kept, run.rejected) == (1, 1)
