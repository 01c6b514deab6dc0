"""Several servers of one model: which takes a request, and which are left out for now."""

import asyncio
import time
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field

from synth.core.errors import StoppedEarly, SynthError
from synth.llm.backends.http_server import HttpServer, NoResponse, parse_json
from synth.llm.settings import ModelSettings

_FAILURES_IN_A_ROW = 3
_SHORTEST_REST, _LONGEST_REST = 0.5, 30.0
_BLOCK, _LONGEST_PREFIX, _MOST_PREFIXES = 256, 8192, 200_000
_PENALIZING = ("vllm", "sglang")  # as `owned_by` in their lists of models


@dataclass(eq=False)
class Replica:
    server: HttpServer
    under_way: dict[str, int] = field(default_factory=dict)  # attempts, by the request's key
    models: list[str] = field(default_factory=list)  # not every server lists them
    was_left_out: bool = False
    _failures: int = 0
    _rest: float = 0
    _rests_until: float = 0

    def count(self, key: str, change: int) -> None:
        if attempts := self.under_way.pop(key, 0) + change:
            self.under_way[key] = attempts

    def answered(self) -> None:
        self._failures, self._rest, self._rests_until = 0, 0, 0

    def failed(self, is_dead: bool = False) -> None:
        self._failures += 1
        now = time.monotonic()
        if (is_dead or self._failures >= _FAILURES_IN_A_ROW) and now >= self._rests_until:
            self._rest = min(max(2 * self._rest, _SHORTEST_REST), _LONGEST_REST)
            self._rests_until, self.was_left_out = now + self._rest, True

    def is_ready(self) -> bool:
        """Whether it may take a request. After a rest, it gets one at a time."""
        return not self._rest or (time.monotonic() >= self._rests_until and not self.under_way)


class Replicas:
    def __init__(self, model: ModelSettings) -> None:
        self.all = [Replica(HttpServer(address, model)) for address in model.addresses]
        self.url = ", ".join(replica.server.url for replica in self.all)
        self.refuses_key = False
        self._name = model.name
        self._penalize: list[bool] = []  # for each that answered when asked for its models
        self._listing: asyncio.Task[list[str]] | None = None
        self._owners: dict[int, Replica] = {}  # by the checksum of a prefix that it has cached

    @property
    def has_default_penalty(self) -> bool:
        """Whether all take a repetition_penalty, and apply the model's own if none is sent."""
        return bool(self._penalize) and all(self._penalize)

    def choose(self, body: bytes, key: str, tried: Collection[Replica]) -> Replica | None:
        """The one that last read the longest part of `body`, unless it is clearly the busier."""
        if len(self.all) == 1:
            return None if tried else self.all[0]
        ready = [replica for replica in self.all if replica not in tried and replica.is_ready()]
        if tried and not ready:
            return None
        # A second attempt at a slow request goes elsewhere.
        others = [replica for replica in ready if key not in replica.under_way] or ready or self.all
        chosen = min(others, key=lambda replica: len(replica.under_way))
        prefixes, least = _prefixes(body), len(chosen.under_way)
        owner = next(filter(None, map(self._owners.get, reversed(prefixes))), None)
        if owner and owner in others and len(owner.under_way) <= least + 1 + least // 32:
            chosen = owner
        if len(self._owners) > _MOST_PREFIXES:
            self._owners.clear()
        self._owners |= dict.fromkeys(prefixes, chosen)
        return chosen

    async def served(self) -> list[str]:
        """The models. Asked once, this also finds dead servers at once."""
        self._listing = self._listing or asyncio.create_task(self._list_all())
        return await asyncio.shield(self._listing)

    async def offer(self) -> str:
        served = await self.served()
        more = ", ..." if len(served) > 12 else "."
        return f"It serves: {', '.join(served[:12])}{more}" if served else "It lists no models."

    async def _list_all(self) -> list[str]:
        if not any(await asyncio.gather(*map(self._list, self.all))):
            raise StoppedEarly(
                f"Nothing answers at {self.url}. Start the server, or check --base-url."
            )
        listing = [replica for replica in self.all if replica.models]
        # Some servers answer to any name, with the one model that they have.
        kinds = {self._name in x.models if self._name else frozenset(x.models) for x in listing}
        if len(kinds) > 1:
            lists = "; ".join(f"{x.server.url} has {', '.join(x.models[:3])}" for x in listing)
            raise SynthError(f"Replicas must serve one model under one name, but {lists}.")
        return listing[0].models if listing else []

    async def _list(self, replica: Replica) -> bool:
        try:
            response = await replica.server.models()
            self.refuses_key |= response.status == 401
            found = parse_json(response.body)
            entries = found["data"] if isinstance(found, dict) else found
            replica.models = [str(entry["id"]) for entry in entries]
            own = next((entry for entry in entries if entry["id"] == self._name), entries[0])
            self._penalize.append(own.get("owned_by") in _PENALIZING)
        except NoResponse:
            replica.failed(is_dead=True)
            return False
        except (ValueError, TypeError, LookupError):
            self._penalize.append(False)
        return True

    async def close(self) -> None:
        for replica in self.all:
            await replica.server.close()


def _prefixes(body: bytes) -> list[int]:
    checksums, checksum = [], 0
    for end in range(_BLOCK, min(len(body), _LONGEST_PREFIX) + 1, _BLOCK):
        checksums.append(checksum := zlib.crc32(body[end - _BLOCK : end], checksum))
    return checksums
