import itertools
import math
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.core.statistics import interval, paired_test


def test_independent_questions_get_wilsons_interval():
    # Newcombe's examples (Statistics in Medicine, 1998).
    for right, size, wanted in [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611))]:
        values = [1.0] * right + [0.0] * (size - right)
        assert interval(values, range(size)) == pytest.approx(wanted, abs=1e-4)


@given(
    st.lists(st.tuples(st.floats(0, 1) | st.sampled_from([0, 1]), st.integers(0, 30)), min_size=1)
)
def test_an_interval_holds_its_mean(rows):
    values, groups = zip(*rows, strict=True)
    low, high = interval(values, groups)
    assert 0 <= low <= fmean(values) <= high <= 1


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 9))
def test_independent_questions_get_mcnemars_test(won, lost, tied):
    differences = [1] * won + [-1] * lost + [0] * tied
    tail = sum(math.comb(won + lost, k) for k in range(min(won, lost) + 1)) / 2 ** (won + lost)
    p, name = paired_test(differences, range(len(differences)))
    assert (p, name) == (pytest.approx(min(1, 2 * tail)), "exact McNemar")


@given(st.lists(st.lists(st.integers(-1, 1), min_size=1, max_size=4), min_size=10, max_size=10))
def test_grouped_questions_agree_with_trying_every_sign(groups):
    sums = [sum(group) for group in groups]
    totals = [abs(sum(signed)) for signed in itertools.product(*((x, -x) for x in sums))]
    wanted = fmean(total >= abs(sum(sums)) for total in totals)
    labels, values = zip(*((n, x) for n, group in enumerate(groups) for x in group), strict=True)
    assert paired_test(values, labels)[0] == pytest.approx(wanted)
    assert paired_test([x / 3 for x in values], labels)[0] == pytest.approx(wanted, abs=0.015)


def test_asking_each_question_five_times_adds_no_confidence():
    once = [1] * 8 + [0] * 4
    repeated, groups = once * 5, list(range(12)) * 5
    assert paired_test(repeated, groups)[0] == paired_test(once, range(12))[0]
    assert interval(repeated, groups)[0] <= interval(once, range(12))[0]


def test_on_passages_that_differ_intervals_cover_and_chance_seldom_wins():
    rng, groups = random.Random(0), [n for n in range(20) for _ in range(5)]

    def scores():
        skill = [rng.betavariate(0.6, 0.9) for _ in range(20)]  # 40% on average
        return [float(rng.random() < skill[group]) for group in groups]

    covered, false_alarms = [], []
    for _ in range(400):
        one, other = scores(), scores()
        low, high = interval(one, groups)
        covered.append(low <= 0.4 <= high)
        p, _ = paired_test([a - b for a, b in zip(one, other, strict=True)], groups)
        false_alarms.append(p < 0.05)
    assert 0.93 < fmean(covered) < 0.99 and fmean(false_alarms) < 0.06
