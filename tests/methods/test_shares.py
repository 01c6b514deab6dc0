from collections import Counter
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from synth.methods.shared.shares import Shares, cells

WEIGHTS = st.lists(st.integers(1, 60), min_size=1, max_size=7).map(lambda x: dict(enumerate(x)))


@given(WEIGHTS, WEIGHTS, st.integers(0, 99))
def test_every_prefix_has_each_share_to_within_one_row(first, second, seed):
    counts = Counter()
    for n, cell in enumerate(islice(cells([Shares("a", first), Shares("b", second)], seed), 90), 1):
        counts.update(cell.items())
        for name, weights in (("a", first), ("b", second)):
            total = sum(weights.values())
            assert all(abs(counts[name, x] * total - n * w) < total for x, w in weights.items())


def test_columns_with_the_same_shares_are_independent():
    columns = [Shares(name, {"x": 0.7, "y": 0.3}) for name in "abc"]
    rows = list(islice(cells(columns, 0), 1000))
    for one, other in ("ab", "bc", "ac"):
        assert abs(sum(row[one] == row[other] == "y" for row in rows) - 90) <= 10


def test_sub_choices_hold_within_their_parent_and_a_zero_weight_never_comes():
    inner = {"a": {"a1": 3, "a2": 1}, "b": {"b1": 1}}
    columns = [Shares("outer", {"a": 2, "b": 1, "c": 0}), Shares("inner", inner, by="outer")]
    counts = Counter(cell["inner"] for cell in islice(cells(columns, 0), 60))
    assert counts == {"a1": 30, "a2": 10, "b1": 20}
