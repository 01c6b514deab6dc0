"""A stand-in for the Hugging Face Hub."""

import base64
import io
import json

import pyarrow.parquet
from aiohttp import web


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
