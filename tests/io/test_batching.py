from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from synth.io.batching import batches


@settings(derandomize=True)
@given(st.lists(st.integers(0, 12)), st.integers(1, 10))
def test_batches_keep_the_order_and_are_as_full_as_the_limit_allows(sizes, limit):
    found = list(batches(sizes, int, limit))
    assert [size for batch in found for size in batch] == sizes
    assert all(batch and (sum(batch) <= limit or len(batch) == 1) for batch in found)
    assert all(sum(batch) + following[0] > limit for batch, following in pairwise(found))
