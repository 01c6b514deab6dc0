"""An OpenAI-compatible server on loopback whose replies a test scripts."""

import asyncio
import inspect
import math
import threading

from aiohttp import web

from synth.llm.backends.probing import PROBE_TEXT


def completion(content, finish="stop", first_token=None, tokens=(10, 5), **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    if first_token:
        top = [{"token": token, "logprob": math.log(p)} for token, p in first_token.items()]
        choice["logprobs"] = {"content": [{"top_logprobs": top}]}
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return {"choices": [choice], "usage": usage}


def refusal(status, message, code=None, **headers):
    error = {"message": message, "code": code}
    return web.json_response({"error": error}, status=status, headers=headers)


def last(body):
    """The text of a request's last message."""
    return body["messages"][-1]["content"]


class MockServer:
    """`script(body)` gives a text, a `completion` or a `refusal`. It may be async."""

    def __init__(self, script, models=("mock",), routes=(), owner=None):
        self.script = script
        self.models = models
        self.owner = owner
        self.requests = []
        self.headers = []
        self.at_once = self.most_at_once = 0
        app = web.Application(client_max_size=1 << 28)
        app.add_routes([web.post("/v1/chat/completions", self._chat), *routes])
        app.add_routes([web.get("/v1/models", self._list)])
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def _list(self, _):
        owned = {"owned_by": self.owner} if self.owner else {}
        return web.json_response({"data": [{"id": name} | owned for name in self.models]})

    async def _chat(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        try:
            reply = self.script(body)
            reply = await reply if inspect.isawaitable(reply) else reply
        except (LookupError, ValueError):
            if last(body) != PROBE_TEXT:
                raise
            reply = "OK"  # a script need not know of test requests
        finally:
            self.at_once -= 1
        if type(reply) is web.Response:  # aiohttp sends each object once
            reply = web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        reply = completion(reply) if isinstance(reply, str) else reply
        return web.json_response(reply) if isinstance(reply, dict) else reply

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
