"""A stand-in for the Hub on loopback: as much of its HTTP API as the real clients use here."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

from serving import Handler

WRITER, READER = "hf_writer", "hf_reader"
_LARGE = 100_000  # bytes, from which a file goes by Git LFS


@dataclass
class Repository:
    private: bool
    settings: dict = field(default_factory=dict)
    commits: dict = field(default_factory=dict)  # the files of each
    refs: dict = field(default_factory=dict)

    @property
    def files(self):
        return self.commits[self.refs["main"]]

    def commit(self, files):
        self.refs["main"] = sha = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[sha] = files
        return sha


class Hub:
    def __init__(self):
        self.repositories, self.large_files = {}, {}
        self.is_free_account = False
        self.cut_short = None  # a pattern for files whose downloads break off
        self.commits_left = -1  # at 0, every commit is refused
        self.downloads = []

    def add(self, name, files, *, private=False, **settings):
        """`name` is as in "datasets/lab/fish"."""
        self.repositories[name] = repository = Repository(private, settings)
        repository.commit(files)
        return repository

    def handler(self):
        return type("Bound", (_HubHandler,), {"hub": self})


class _HubHandler(Handler):
    hub: Hub

    def respond(self):
        path = unquote(urlsplit(self.path).path)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if path == "/api/validate-yaml":
            return self.answer(200, {})
        if path.startswith("/large/"):
            self.hub.large_files[path.removeprefix("/large/")] = self.body
            return self.answer(200)
        if re.search(r"/(create|preupload/main|commit/main|batch)$", path) and token != WRITER:
            return self.answer(403, {"error": "You don't have the rights to write here"})
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        found = re.fullmatch(r"(?:/api)?/((?:dataset|space)s/[^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)/([^/]+)/?(.*))?", path)
        name, action, revision, file = found.groups() if found else [None] * 4
        repository = self.hub.repositories.get(name)
        if repository is None or (repository.private and token not in (WRITER, READER)):
            return self.answer(404 if token else 401, {}, {"X-Error-Code": "RepoNotFound"})
        if action == "info":
            return self.offer_uploads(json.loads(self.body)["objects"])
        sha = repository.refs.get(revision or "main", revision)
        if sha not in repository.commits:
            return self.answer(404, {}, {"X-Error-Code": "RevisionNotFound"})
        files = repository.commits[sha]
        if action == "resolve":
            return self.send_file(file, files.get(file), sha)
        if action in ("tree", "paths-info"):
            return self.answer(200, self.entries(files, file, action))
        if action == "preupload":
            modes = {each["path"]: each["size"] >= _LARGE for each in json.loads(self.body)["files"]}
            modes = [{"path": path, "uploadMode": "lfs" if large else "regular"} for path, large in modes.items()]
            return self.answer(200, {"files": [each | {"shouldIgnore": False} for each in modes]})
        if action == "commit":
            if not self.hub.commits_left:
                return self.answer(400, {"error": "Not now"})
            self.hub.commits_left -= 1
            sha = repository.commit(self.changed(files))
            return self.answer(200, {"commitOid": sha, "commitUrl": f"{self.address}/{name}/commit/{sha}"})
        info = {"id": name.split("/", 1)[1], "sha": sha, "private": repository.private}
        return self.answer(200, info | {"siblings": [{"rfilename": each} for each in files]})

    def create(self, asked):
        if asked["type"] == "space" and self.hub.is_free_account and asked.get("hardware") != "zero-a10g":
            return self.answer(402, {"error": "This hardware needs a subscription"})
        name = f"{asked['type']}s/{asked['organization']}/{asked['name']}"
        assert name not in self.hub.repositories
        files = {".gitattributes": b""} | ({"README.md": b"---\nsdk: gradio\n---\n"} if "sdk" in asked else {})
        private = asked.pop("private", asked.get("visibility") == "private")
        self.hub.add(name, files, private=private, sdk=asked.get("sdk"), hardware=asked.get("hardware"))
        return self.answer(200, {"url": f"{self.address}/{name}"})

    def offer_uploads(self, objects):
        for each in objects:
            if each["oid"] not in self.hub.large_files:
                each["actions"] = {"upload": {"href": f"{self.address}/large/{each['oid']}"}}
        self.answer(200, {"transfer": "basic", "objects": objects})

    def changed(self, files):
        files = dict(files)
        for key, value in ((line["key"], line["value"]) for line in map(json.loads, self.body.splitlines())):
            if key == "deletedFile":
                del files[value["path"]]
            elif key != "header":
                content = base64.b64decode(value["content"]) if key == "file" else self.hub.large_files[value["oid"]]
                files[value["path"]] = content
        return files

    def entries(self, files, folder, action):
        entries = {name: ("file", content) for name, content in files.items()}
        entries |= {name.rpartition("/")[0]: ("directory", b"") for name in files if "/" in name}
        if action == "paths-info":
            wanted = parse_qs(self.body.decode())["paths"]
        else:
            rest = ".+" if "recursive=true" in self.path.lower() else "[^/]+"
            wanted = [name for name in entries if re.fullmatch(re.escape(folder and f"{folder}/") + rest, name)]
        return [
            {"type": kind, "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for name, (kind, content) in entries.items()
            if name in wanted
        ]

    def send_file(self, name, content, sha):
        if content is None:
            return self.answer(404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        if self.command == "GET":
            self.hub.downloads.append(name)
        headers = {"ETag": f'"{hashlib.sha1(content).hexdigest()}"', "X-Repo-Commit": sha}
        is_cut = self.hub.cut_short and re.match(self.hub.cut_short, name)
        return self.send_range(content, headers, stop_at=0 if is_cut else None)
