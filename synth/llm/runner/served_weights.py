"""Tells whether a served model still has the weights whose replies the journal holds.

A server gives only a name. So each set of weights behind one is numbered ("name", "name@2"), and
is known again by a few of its greedy replies: their texts, and their first token's probabilities.
"""

import math
import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations, zip_longest
from statistics import fmean
from typing import TYPE_CHECKING, cast

from synth.core.errors import SynthError
from synth.llm.journal import Journal
from synth.llm.request import Reply, Request
from synth.llm.runner.bookkeeper import Bookkeeper, EndpointObserver
from synth.llm.runner.endpoint import Endpoint

if TYPE_CHECKING:
    from synth.llm.backends.openai_backend import OpenAIBackend

Exchange = tuple[Request, Reply]
Missed = Callable[[], Collection[str]]  # the prompts that were answered wrongly
_APART = 0.25  # nats between two first tokens' log-probabilities; rounding moves them less
_TRIES = 3  # a difference counts if it comes this often in a row
_MARKED = 2  # replies of a run that come with probabilities
_FEWEST, _USUAL, _MOST = 2, 8, 16  # replies that are asked for again
_OPENING = 200  # characters; further on, the same weights drift apart under another load


class _Unreachable(Exception):
    """The server or the budget allows no probe."""


def latest_weights(journal: Journal, name: str) -> str:
    """The identity of the weights that were last seen behind `name`; empty if none were noted."""
    return str(journal.recall(f"weights of {name}").get("latest", ""))


async def identify_weights(
    names: Mapping[Endpoint, str],
    keeper: Bookkeeper,
    missed: Missed,
    update: bool,
    notes: list[str],
) -> None:
    """Give each endpoint the identity of the weights that answer now. Other ones need `update`."""
    found: dict[str, str] = {}
    for endpoint, name in names.items():
        if name not in found:
            found[name] = await _Probe(endpoint, keeper, missed, notes).identity(name, update)
        endpoint.identity = found[name]
        cast("OpenAIBackend", endpoint.backend).replies_to_mark = _MARKED


@dataclass
class _Probe:
    endpoint: Endpoint
    keeper: Bookkeeper
    missed: Missed
    notes: list[str]

    async def identity(self, name: str, update: bool) -> str:
        journal, latest = self.keeper.journal, self.endpoint.identity
        self.endpoint.backend.observer = EndpointObserver(self.keeper, self.endpoint)
        known = journal.recall(f"weights of {name}").get("known", [name])
        try:
            for found in dict.fromkeys([latest, *reversed(known)]):
                replies = journal.greedy_replies(found)
                if (replies or found == latest) and await self._gives(replies, name):
                    break
            else:
                known.append(found := f"{name}@{len(known) + 1}")
        except _Unreachable as error:
            cause = str(error).partition(". ")[0]
            self.notes.append(f"{name} was not checked for new weights ({cause}).")
            return latest
        if found != latest and not update:
            raise SynthError(
                f"{name} answers otherwise than it did in this folder, so the server has other "
                "weights or settings. Add --update to score it afresh, or use another --out."
            )
        journal.remember(f"weights of {name}", {"latest": found, "known": known})
        return str(found)

    async def _gives(self, replies: list[Exchange], name: str) -> bool:
        """Whether the server still gives these replies, as far as a sample shows."""
        marked = [x for x in replies if x[1].first_token][:_MARKED]
        shifts = [shift for x in marked if (shift := await self._shift(*x)) is not None]
        if shifts and fmean(shifts) > _APART:
            return False
        sample = self._sample(replies)
        first = _FEWEST if shifts else min(max(len(replies) // 4, _FEWEST), _USUAL)
        enough = max(min(2, len(sample)), len(sample) * (0.75 if shifts else 0.25))
        changed = 0
        for at, exchange in enumerate(sample):
            if at == first and not changed:
                break
            if (changed := changed + await self._has_changed(*exchange)) >= enough:
                return False
        if changed:
            self.notes.append(
                f"Asked {len(sample)} questions again, {name} changed {changed} of its answers, "
                "too few to show new weights. If it has some, use another --out."
            )
        return True

    def _sample(self, replies: list[Exchange]) -> list[Exchange]:
        """Two wrong answers to each right one, since new weights most often change those."""
        missed, mixed = self.missed(), random.Random(0).sample(replies, len(replies))
        wrong = [x for x in mixed if x[0].messages[-1]["content"] in missed]
        right = [x for x in mixed if x[0].messages[-1]["content"] not in missed]
        in_turn = chain.from_iterable(zip_longest(wrong[::2], right, wrong[1::2]))
        return list(filter(None, in_turn))[:_MOST]

    async def _shift(self, request: Request, old: Reply) -> float | None:
        """How far the probabilities have moved, beyond what they vary. None if none are given."""
        fresh = []
        for _ in range(_TRIES):
            if not (reply := await self._ask(replace(request, logprobs=True))).first_token:
                return None
            fresh.append(reply)
            if (nearest := min(_distance(old, x) for x in fresh)) <= _APART:
                return nearest
        return max(0, nearest - 2 * max(_distance(*pair) for pair in combinations(fresh, 2)))

    async def _has_changed(self, request: Request, old: Reply) -> bool:
        """Whether it now keeps to one other reply. One that varies shows nothing."""
        fresh = []
        for _ in range(_TRIES):
            fresh.append(_opening(reply := await self._ask(request)))
            if reply.has_failed or fresh[-1] != fresh[0] or fresh[-1] == _opening(old):
                return False
        return True

    async def _ask(self, request: Request) -> Reply:
        endpoint, ledger = self.endpoint, self.keeper.ledger
        if isinstance(held := ledger.reserve(endpoint.identity, request), Exception):
            raise _Unreachable(held)
        try:
            booked = await endpoint.pacer.admit(request)
            reply = await cast("OpenAIBackend", endpoint.backend).ask_now(request)
        except SynthError as error:
            raise _Unreachable(error) from None
        finally:
            ledger.release(held)
        endpoint.pacer.settle(booked, reply)
        endpoint.backend.observer.billed(reply, request)
        return reply


def _distance(*replies: Reply) -> float:
    """The mean gap between two first tokens' log-probabilities.

    A token that a reply does not list counts as no likelier than the last one that it does.
    """
    one, other = (reply.first_token for reply in replies)

    def logprob(token: str, listed: dict[str, float]) -> float:
        unlisted = min((one | other)[token], *listed.values())
        return math.log(max(listed.get(token, unlisted), 1e-30))

    return fmean(abs(logprob(token, one) - logprob(token, other)) for token in one | other)


def _opening(reply: Reply) -> object:
    return reply.text[:_OPENING], [call["function"] for call in reply.tool_calls]
