"""What a scorer makes of one answer."""

from typing import NamedTuple


class Verdict(NamedTuple):
    score: float | None  # it passes above 0; None is undecided
    fault: str = ""  # why it fails, or is undecided
    found: str = ""  # what the reply was taken to give as its answer, if it gave one
    is_open: bool = False  # a judge, where there is one, has the last word
    is_judged: bool = False
    judge_fault: str = ""  # why the judge that was asked gave none

    def rank(self) -> tuple[float, bool]:
        """Higher for a better one. Undecided lies between right and wrong."""
        return 0.5 if self.score is None else self.score, self.is_open


CUT_OFF = Verdict(None, "it was cut off before it gave an answer")


def right(found: str = "") -> Verdict:
    return Verdict(1.0, found=found)


def wrong(fault: str, found: str = "") -> Verdict:
    return Verdict(0.0, fault, found)


def wrong_unless_reworded(fault: str) -> Verdict:
    """For a reply that shows no sign of the reference. Only a judge could see it in other words."""
    return Verdict(0.0, fault, is_open=True)


def undecided(why: str) -> Verdict:
    return Verdict(None, why, is_open=True)


def unless(fault: str) -> Verdict:
    """A pass if `fault` is empty, or else a score of 0."""
    return Verdict(float(not fault), fault)
