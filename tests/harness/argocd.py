"""A git repository that the testbed's Argo CD syncs, as one of the example Applications."""

import json
from pathlib import Path

import yaml

from tests.harness import api
from tests.harness.commands import ROOT, kubectl, run, testbed
from tests.harness.waiting import wait_for

EXAMPLES = ROOT / "deploy/argocd"


def configure(**settings):
    """Changes settings that all Applications share. None removes one."""
    kubectl("patch", "configmap/argocd-cm", "-n", "argocd", "-p", json.dumps({"data": settings}))


class Application:
    def __init__(self, name, example, namespace):
        self.name, self.folder = name, Path(testbed("argocd").strip()) / name
        kubectl(
            "patch",
            "configmap/argocd-cm",
            "-n",
            "argocd",
            "--patch-file",
            EXAMPLES / "health-check.yaml",
        )
        run("git", "init", "-q", self.folder)
        self.body = yaml.safe_load((EXAMPLES / example).read_text())
        self.body["metadata"] |= {
            "name": name,
            "finalizers": ["resources-finalizer.argocd.argoproj.io/background"],
        }
        self.body["spec"]["source"]["repoURL"] = f"git://127.0.0.1/{name}"
        self.body["spec"]["destination"]["namespace"] = namespace
        self.created = False

    def git(self, *args):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        return run("git", *identity, *args, cwd=self.folder).strip()

    def push(self, *command):
        """Commits the folder as it is, or by the git command given, and waits for the sync."""
        self.git("add", "-A")
        self.git(*command or ("commit", "-m", "Change"))
        if not self.created:
            self.created = kubectl("apply", "-f", "-", stdin=json.dumps(self.body))
        commit = self.git("rev-parse", "HEAD")

        def synced():
            status = self.status()
            sync = status.get("sync", {})
            assert (sync.get("revision"), sync.get("status")) == (commit, "Synced"), status
            return True

        wait_for(synced, timeout=180)

    def status(self):
        return api.get(f"application/{self.name}", "argocd").get("status", {})

    def wait_health(self, health):
        def reached():
            status = self.status()
            assert (status["health"]["status"], status["sync"]["status"]) == (health, "Synced"), (
                status
            )
            return status

        return wait_for(reached, timeout=180)

    def describe(self):
        return yaml.safe_dump(self.status())[-4000:]

    def close(self):
        kubectl("delete", f"application/{self.name}", "-n", "argocd", "--ignore-not-found")
