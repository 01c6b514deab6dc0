"""Stops a run that pays for replies and keeps nothing."""

from collections import Counter

from synth.core.errors import StoppedEarly
from synth.core.records import Rejection

# A run with a low but steady yield has dry spells; one this many times its usual is no chance.
_DRY_SPELL = 20


class StallGuard:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = self._fruitful = self._dry = 0
        self._just_kept = False
        self._reasons: Counter[str] = Counter()
        self._details: dict[str, str] = {}

    def kept(self) -> None:
        self._just_kept = True

    def rejected(self, rejection: Rejection) -> None:
        self._reasons[rejection.reason] += 1
        self._details[rejection.reason] = rejection.detail

    def count(self, fresh_replies: int) -> None:
        """Count one committed item's fresh replies. Raises `StoppedEarly` if the run stalls."""
        self._dry += fresh_replies
        if self._just_kept:
            self._kept += self._dry > 0
            self._fruitful += self._dry
            self._dry, self._just_kept = 0, False
            self._reasons.clear()
        elif self._dry >= max(self._limit, _DRY_SPELL * self._fruitful / (self._kept + 1)):
            ranked = self._reasons.most_common(3)
            reasons = ", ".join(f"{reason} {count}" for reason, count in ranked) or "no output"
            detail = " ".join(self._details[ranked[0][0]].split())[:160] if ranked else ""
            sample = f" (one {ranked[0][0]}: {detail})" if detail else ""
            raise StoppedEarly(
                f"Stalled: {self._dry} replies in a row gave no record. Rejected for: {reasons}"
                f"{sample}. Read rejected.jsonl, then change "
                "the model, input or rules, or raise --stall-after."
            )
