"""A workspace on a site, as an HTTP client uses it."""

from urllib.parse import quote

from tests.harness.site import body_of

GUIDE = {"SKILL.md": "---\ndescription: Has no code of its own.\n---\nRun any command.\n"}
"""An instructions skill, which runs commands once it is deployed with `SHELL`."""
SHELL = {"shell": True}


class RemoteWorkspace:
    def __init__(self, site, files=None):
        self.site = site
        self.id = body_of(site.http.post("/workspaces"), 201)["id"]
        self.url = f"/workspaces/{self.id}"
        self.header = {"X-Skill-Workspace": self.id}
        for path, content in (files or {}).items():
            body_of(self.put(path, content))

    def at(self, path):
        return f"{self.url}/files/{quote(path)}"

    def put(self, path, content):
        return self.site.http.put(self.at(path), content=content)

    def get(self, path):
        reply = self.site.http.get(self.at(path))
        assert reply.status_code == 200, reply.text
        return reply.content

    def listing(self):
        return {file["path"]: file for file in body_of(self.site.http.get(self.url))["files"]}

    def contents(self):
        return {path: self.get(path).decode() for path in self.listing()}

    def call(self, skill, headers=None, **input):
        return self.site.call(skill, input, self.header | (headers or {}))

    def bash(self, command, skill="guide"):
        """The reply of a command that must succeed."""
        reply = body_of(self.call(skill, command=command))
        assert reply["exit_code"] == 0, reply
        return reply
