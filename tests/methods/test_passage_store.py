import random

from hypothesis import given
from hypothesis import strategies as st

from synth import Document
from synth.methods.shared.passage_store import PassageStore


def stored(*texts, lang="en"):
    store = PassageStore()
    for number, text in enumerate(texts):
        store.add(Document(id=str(number), text=text, meta={"lang": lang}))
    return store, next(iter(store))


def test_the_best_match_comes_first_and_never_the_passage_itself():
    store, own = stored("ferry quay", "a mill", "the ferry", "ferry at the quay", "plums", "figs")
    assert [other.id for other in store.related(own.text, own, 5)] == ["3", "2"]
    store, own = stored("渡轮的票价", "磨坊的水车", "码头的渡轮", lang="zh")
    assert [other.id for other in store.related(own.text, own, 5)] == ["2"]


@given(st.text(max_size=30) | st.sampled_from(['ferry" OR "', "NEAR(ferry", "text:*", "NOT"]))
def test_any_text_is_only_words_to_search_for(text):
    store, own = stored("ferry", "mill")
    assert [other.id for other in store.related(text, own, 2)] == ["1"] * ("mill" in text)


@given(st.integers(1, 6), st.integers(0, 9))
def test_a_draw_repeats_no_passage(count, most):
    store, _ = stored(*"abcdef"[:count])
    assert len({x.id for x in store.drawn(random.Random(0), most)}) == min(count, most)
