import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.curate.cleaning.draft import Draft
from synth.curate.cleaning.duplicates import ExactDedup
from synth.curate.cleaning.letters import code_points, window_hashes
from synth.curate.cleaning.near_duplicates import MinhashDedup, merge


@given(st.text("ab中", max_size=40), st.integers(1, 5))
def test_windows_hash_alike_only_when_equal(text, width):
    windows = [text[at : at + width] for at in range(len(text) - width + 1)]
    hashes = window_hashes(code_points(text), width).tolist()
    assert len(set(zip(windows, hashes, strict=True))) == len(set(windows)) == len(set(hashes))


@given(st.lists(st.lists(st.lists(st.integers(0, 9), max_size=5), min_size=1, max_size=4)))
def test_repeats_are_found_across_shards(shards):
    documents = [keys for shard in shards for keys in shard]

    def read():
        start = 0
        for shard in shards:
            keys = np.array([key for keys in shard for key in keys], np.uint64)
            yield keys, np.repeat(np.arange(len(shard)) + start, list(map(len, shard)))
            start += len(shard)

    rows = [row for part in ExactDedup().find(read) for row in part.tolist()]
    found = [(doc, at, earlier) for doc, earlier, start, end in rows for at in range(start, end)]
    first, expected = {}, []
    for number, keys in enumerate(documents):
        for at, key in enumerate(keys):
            expected += [(number, at, first[key])] if key in first else []
            first.setdefault(key, number)
    assert found == expected


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11))))
def test_clusters_are_transitive(edges):
    roots, expected = np.arange(12), list(range(12))
    merge(roots, *np.array(edges, np.int64).reshape(-1, 2).T)
    for a, b in edges:
        low, high = sorted([expected[a], expected[b]])
        expected = [low if root == high else root for root in expected]
    assert roots.tolist() == expected


@pytest.mark.parametrize("sentences", [2, 20, 400])
@pytest.mark.slow
def test_minhash_estimates_jaccard(prose, sentences):
    errors = []
    for _ in range(20):
        shared = prose(2 * sentences)
        drafts = [Draft(shared + prose(sentences), lang="en") for _ in range(2)]
        a, b = (set(window_hashes(draft._letters[0], 10).tolist()) for draft in drafts)
        left, right = map(MinhashDedup().keys, drafts)
        errors.append((left == right).mean() - len(a & b) / len(a | b))
    assert abs(np.mean(errors)) < 0.025 and np.std(errors) < 0.05


@pytest.mark.slow
def test_each_deduplicator_names_its_match(run_clean, prose):
    a, b, paragraph, own = prose(30), prose(60), prose(2), prose(2)
    rows = [
        {"text": a, "url": "https://x.example/a"},
        a,
        {"text": prose(3), "url": "http://www.x.example/a/#top"},
        a.replace("The", "That", 1),
        b,
        b[:-3] + "!",
        f"# Title\n\n{paragraph}\n\n{prose(9)}",
        f"# Title\n\n{own}\n\n{paragraph}",
    ]
    simhash = {"document_simhash_deduplicator": {"num_blocks": 10, "hamming_distance": 8}}
    recipe = ["exact_dedup", "url_dedup", "minhash_dedup", "paragraph_dedup", "exact_dedup"]
    run = run_clean(rows, recipe)
    kept, rejected = list(run.records()), list(run.rejections())
    assert [(r.stage, r.detail.split()[1]) for r in rejected] == [
        ("exact_dedup", kept[0].id),
        ("url_dedup", kept[0].id),
        ("minhash_dedup", kept[0].id),
        ("minhash_dedup", kept[1].id),
    ]
    assert "in.jsonl, line 1" in rejected[0].detail and rejected[0].record.id == f"{kept[0].id}-2"
    assert (kept[3].text, kept[3].meta.extra["cut_repeats_of"]) == (
        f"# Title\n\n{own}",
        [kept[2].id],
    )
    dropped = run_clean(rows, [simhash]).rejections()
    assert [r.record.meta.place for r in dropped] == ["line 2", "line 4", "line 6"]


@pytest.mark.parametrize(("lang", "gap"), [("en", " "), ("zh", "")])
@pytest.mark.slow
def test_substrings_are_cut_at_sentence_ends(run_clean, prose, lang, gap):
    shared, short, before, after = (prose(n, lang) for n in (6, 2, 2, 2))
    rows = [
        gap.join([prose(2, lang), shared, prose(2, lang), short]),
        gap.join([before, shared, after]),
        gap.join([short, prose(2, lang)]),
        shared,
    ]
    run = run_clean(rows, ["substring_dedup"])
    kept, (rejection,) = list(run.records()), run.rejections()
    assert [document.text for document in kept] == [rows[0], before + gap + after, rows[2]]
    assert rejection.reason == "substring_duplicate" and kept[0].id in rejection.detail
