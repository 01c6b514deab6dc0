import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synth.text.vector_pool import VectorPool


@given(st.integers(0, 999), st.integers(1, 40))
def test_blocks_give_what_a_plain_loop_gives(seed, block):
    rng = np.random.default_rng(seed)
    vectors, groups = rng.standard_normal((40, 3), np.float32), rng.integers(0, 2, 40)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    kept, expected = [], []
    for i, vector in enumerate(vectors):
        near = [(vector @ vectors[k], str(k)) for k in kept if groups[k] == groups[i]]
        expected.append(max(near)[1] if near and max(near)[0] >= 0.9 else None)
        kept += [i] * (expected[-1] is None)
    pool, keys = VectorPool(0.9), list(map(str, range(40)))
    parts = (slice(start, start + block) for start in range(0, 40, block))
    found = [match for at in parts for match in pool.admit(vectors[at], groups[at], keys[at])]
    assert [match and match[0] for match in found] == expected


@pytest.mark.parametrize("width", [64, 50, 33])
def test_an_indexed_pool_finds_what_came_before_and_after_its_layouts(monkeypatch, width):
    monkeypatch.setattr("synth.text.vector_pool.EXACT_UP_TO", 400)
    vectors = np.random.default_rng(0).standard_normal((3000, width), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pool, group = VectorPool(1), np.zeros(100, np.int64)
    for start in range(0, 3000, 100):
        keys = range(start, start + 100)
        assert not any(pool.admit(vectors[keys], group, keys))
    again = pool.admit(vectors[::30], group, range(100))
    assert [match[0] for match in again] == list(range(0, 3000, 30))
