import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_model import sentence

from synth.tables.blocking import Rarity, RowIndex


@pytest.mark.parametrize("name", ["Beer", "Fodors-Zagats"])
def test_true_matches_are_candidates(data, name):
    text = (data / f"tables/{name}.test.txt").read_text(encoding="utf-8")
    pairs = [line.split("\t") for line in re.sub(r"COL class VAL \d+", "", text).splitlines()]
    rights = sorted({right for _, right, _ in pairs})
    index = RowIndex(re.split(r"COL \S+ VAL", right) for right in rights)
    for left, right, label in pairs:
        if label == "1":
            assert rights.index(right) in index.nearest(re.split(r"COL \S+ VAL", left), 5)


def test_a_misspelt_row_is_found_among_many_that_share_its_other_cells():
    rng = random.Random(0)
    rows = [[sentence(rng, 2), "Springfield", "retail"] for _ in range(5000)]
    index = RowIndex(rows)
    for at in range(0, 5000, 250):
        name = rows[at][0].replace(" ", "").upper()
        assert at in index.nearest(["retail", name[:2] + name[3:], "Springfield"], 5)


def test_chinese():
    index = RowIndex([["湾港物流公司"], ["杭州港湾口腔门诊部"], ["街角大药房"]])
    assert index.nearest(["港湾口腔"], 1) == [1]


@given(st.lists(st.lists(st.text("ab 中-", max_size=6), max_size=3), max_size=8), st.integers(1, 9))
def test_candidates_are_distinct_and_few(rows, count):
    index = RowIndex(rows)
    for row in rows:
        found = index.nearest(row, count)
        assert len(set(found)) == len(found) <= count
        assert bool(found) == bool("".join(row).strip(" -"))


@given(st.lists(st.lists(st.text("ab 中-", max_size=6), max_size=3), min_size=2, max_size=8))
def test_overlap_is_a_share_and_is_the_same_both_ways(rows):
    rarity, (first, second) = Rarity(rows), rows[:2]
    assert 0 <= rarity.overlap(first, second) == rarity.overlap(second, first) <= 1
    assert rarity.overlap(first, first + second) == any(map(str.isalpha, "".join(first)))
