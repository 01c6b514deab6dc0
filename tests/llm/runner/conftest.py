import pytest

import synth


@pytest.fixture
def run_method(serve, tmp_path):
    """Runs `make(self, item, work)` as a plug-in on a scripted server. Gives (run, server)."""
    server = serve(None)

    def run(make, script, items=("a",), prompts=None, members=None, out="run", **options):
        server.script, server.requests = script, []
        namespace = {"__module__": __name__, "make": make, "items": lambda self: items}
        namespace |= {"name": "trial", "prompts": prompts or {"ask": "About {{ x }}"}}
        method = type("Trial", (synth.Strategy,), namespace | (members or {}))
        model = options.pop("model", {})
        model = synth.Model(base_url=server.url, **{"name": "mock"} | model)
        return synth.generate(method, out=tmp_path / out, model=model, **options), server

    return run
