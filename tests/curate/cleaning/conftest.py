import random

import pytest

import synth


@pytest.fixture
def run_clean(tmp_path, write):
    return lambda rows, recipe, **more: synth.clean(
        write(rows), out=tmp_path / "out", recipe=recipe, **more
    )


@pytest.fixture
def quick_clean(run_clean):
    """In this process, which saves starting a worker."""
    return lambda rows, recipe: run_clean(rows, recipe, workers=1)


@pytest.fixture
def prose():
    """Makes sentences of random words, so that no two texts are alike."""
    rng = random.Random(0)

    def word():
        return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(3, 8)))

    def prose(sentences, lang="en"):
        if lang == "zh":
            han = [chr(code) for code in range(0x4E00, 0x5A00)]
            return "".join("".join(rng.choices(han, k=18)) + "的了。" for _ in range(sentences))
        return " ".join(
            f"The {word()} of {word()} is with {word()} and {word()} {word()} {word()}."
            for _ in range(sentences)
        )

    return prose
