import base64
import io
import json

import pyarrow.parquet
import pytest
from aiohttp import web

import synth

ROWS = [
    {"prompt": f"Question {n}?", "output": "Yes.", "team": "a", "email": "x"} for n in range(20)
]


class Hub:
    """One dataset, through the routes that huggingface_hub uses for small files."""

    def __init__(self):
        self.private, self.files, self.commits = None, {}, 0

    def routes(self):
        return [
            web.post("/api/repos/create", self.create),
            web.get("/api/datasets/org/set", self.info),
            web.post("/api/validate-yaml", self.validate),
            web.post("/api/datasets/org/set/preupload/main", self.preupload),
            web.post("/api/datasets/org/set/commit/main", self.commit),
            web.get("/datasets/org/set/resolve/{revision}/README.md", self.card),
        ]

    async def create(self, request):
        if request.headers.get("authorization") != "Bearer hf_secret":
            return web.json_response({"error": "Invalid credentials"}, status=401)
        body, is_new = await request.json(), self.private is None
        if is_new:
            self.private = body.get("private") or body.get("visibility") == "private"
        url = f"http://{request.host}/datasets/org/set"
        return web.json_response({"url": url}, status=200 if is_new else 409)

    async def info(self, _):
        if self.private is None:
            return web.json_response({"error": "Invalid credentials"}, status=401)
        files = [{"rfilename": name} for name in self.files]
        return web.json_response({"id": "org/set", "private": self.private, "siblings": files})

    async def validate(self, _):
        return web.json_response({})

    async def preupload(self, request):
        how = {"uploadMode": "regular", "shouldIgnore": False}
        return web.json_response({"files": [x | how for x in (await request.json())["files"]]})

    async def commit(self, request):
        for line in map(json.loads, (await request.read()).splitlines()):
            if line["key"] == "file":
                self.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del self.files[line["value"]["path"]]
        self.commits += 1
        url = f"http://{request.host}/datasets/org/set/commit/{'a' * 40}"
        return web.json_response({"commitUrl": url, "commitOid": "a" * 40})

    async def card(self, _):
        headers = {"ETag": '"1"', "X-Repo-Commit": "a" * 40}
        return web.Response(body=self.files["README.md"], headers=headers)

    def rows(self, split):
        file = io.BytesIO(self.files[f"data/{split}-00000-of-00001.parquet"])
        return pyarrow.parquet.read_table(file).to_pylist()


@pytest.fixture
def hub(serve, monkeypatch):
    hub = Hub()
    address = serve(None, routes=hub.routes()).url.removesuffix("/v1")
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_ENDPOINT", address)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    return hub


def test_a_split_run_goes_up_privately_with_only_the_chosen_labels(hub, cli, tmp_path, serve):
    (tmp_path / "asked.json").write_text(json.dumps(ROWS))
    model = synth.Model(base_url=serve(lambda _: "No.").url)
    made = synth.generate("respond", seeds=tmp_path / "asked.json", model=model, out=tmp_path / "a")
    split = synth.split(made, test=0.3, out=tmp_path / "b")
    options = ("--repo", "org/set", "--labels", "team", "lang", "--license", "MIT")
    status, said, _ = cli("publish", split.path, *options)
    assert (status, hub.private, hub.commits) == (0, True, 1)
    assert len(hub.rows("test")) == split.manifest.stats["test"] == 20 - len(hub.rows("train"))
    assert list(hub.rows("test")[0]) == ["id", "messages", "team", "lang"]
    assert "Left out, unless named in --labels: email" in said
    card = hub.files["README.md"].decode()
    for fact in ("license: mit", "split: test", "asked.json (20)", "respond (20)", "mock (20)"):
        assert fact in card
    assert str(tmp_path) not in card


def test_data_is_replaced_only_when_asked_and_an_edited_card_never(hub):
    synth.publish(ROWS[:5], test=ROWS[5:], repo="org/set")
    with pytest.raises(synth.SynthError, match="--update"):
        synth.publish(ROWS, repo="org/set")
    synth.publish(ROWS, repo="org/set", update=True)
    assert set(hub.files) == {"README.md", "data/train-00000-of-00001.parquet"}
    assert b"20 in train" in hub.files["README.md"]
    hub.files["README.md"] = b"Ours.\n"
    assert "left as it is" in str(synth.publish(ROWS[:2], repo="org/set", update=True))
    assert (hub.files["README.md"], len(hub.rows("train"))) == (b"Ours.\n", 2)


def test_nothing_goes_into_a_public_repository_unasked(hub):
    hub.private = False
    with pytest.raises(synth.SynthError, match="everyone can see it"):
        synth.publish(ROWS, repo="org/set")
    assert not hub.files
    assert "(public)" in str(synth.publish(ROWS, repo="org/set", public=True))


def test_mistakes_and_a_dry_run_send_nothing(hub, monkeypatch):
    assert "20 in train" in str(synth.publish(ROWS, repo="org/set", dry_run=True))
    with pytest.raises(synth.SynthError, match="Did you mean 'team'"):
        synth.publish(ROWS, repo="org/set", labels="teem")
    with pytest.raises(synth.SynthError, match="row 21"):
        synth.publish([*ROWS, {"prompt": {"a": {"b": 1}}}], repo="org/set")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(synth.SynthError, match="HF_TOKEN") as error:
        synth.publish(ROWS, repo="org/set")
    assert hub.private is None
    assert "hf_wrong" not in str(error.value)
