from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.repetition import line_repetition, ngram_repetition


def test_blank_lines_and_single_ngrams_are_not_repetition():
    assert not any(line_repetition("a\n\n\n\nb\n \n \nc").values())
    assert not any(ngram_repetition(["three", "long", "words"]).values())
    assert line_repetition("ab\nab \nabcd\nab")["repeated_lines"] == 0.5


@given(st.lists(st.sampled_from(["a", "bb", "词语表"]), max_size=90))
def test_ngram_shares_match_the_definition(words):
    shares, total = ngram_repetition(words), max(sum(map(len, words)), 1)
    for n in range(2, 11):
        grams = [tuple(words[i : i + n]) for i in range(len(words) - n + 1)]

        def share(starts, n=n):
            return sum(len(words[i]) for i in {s + k for s in starts for k in range(n)}) / total

        if n >= 5:
            seen_before = [i for i, gram in enumerate(grams) if gram in grams[:i]]
            assert shares[f"repeated_{n}grams"] == pytest.approx(share(seen_before))
            continue
        counts = Counter(grams)
        tops = [gram for gram, count in counts.items() if count == max(*counts.values(), 2)]
        options = [share([i for i, gram in enumerate(grams) if gram == top]) for top in tops]
        assert shares[f"top_{n}gram"] in (options or [0])
