"""A new leader reads only the sources that have changed, and an edit goes ahead of a sync."""

import asyncio
import json
from unittest.mock import patch

import pytest

from skill_operator.api import names
from skill_operator.controller.skills import source_notes, sources
from tests.simulation import clock
from tests.simulation.history import History


def document(description, head=""):
    return {"SKILL.md": f"---\ndescription: {description}\n{head}---\nDo it.\n"}


class Skills(History):
    async def begin(self):
        self.controller.track_tasks()
        self.controller.restart()
        self._tasks = [asyncio.create_task(each.feed.run()) for each in self.gateways.values()]
        self.write_source("plain", document("Plain."))
        self.write_source("doubtful", document("Doubtful.", "name: other\nscope: public\n"))
        self.write_source("broken", document("[", "enabled: false\n"))
        spec = {"source": {"files": document("Inline.")}}
        self.api.create("skills", {"kind": "Skill", "metadata": metadata("inline"), "spec": spec})
        await self.settle()

    def check(self):
        assert len(self.api.all("skills")) >= 4

    def statuses(self):
        return {skill["metadata"]["name"]: skill["status"] for skill in self.api.all("skills")}

    async def fail_over(self, change):
        """Makes a change while no controller leads. Returns the names of the sources fetched."""
        fetch = sources.Sources._fetch
        with patch.object(sources.Sources, "_fetch", autospec=True, side_effect=fetch) as fetched:
            self.controller.restart()
            change(self)
            await self.settle()
        return {call.args[1].key.name for call in fetched.call_args_list}


def metadata(name):
    return {"namespace": "team", "name": name}


def set_note(text):
    def change(skills):
        [record] = [r for r in skills.api.all("skillrecords") if r["spec"]["skill"] == "plain"]
        old = record["metadata"]["annotations"][source_notes.SOURCE_ANNOTATION]
        patch = {"metadata": {"annotations": {source_notes.SOURCE_ANNOTATION: text(old)}}}
        skills.api.patch("skillrecords", record["metadata"]["name"], patch)

    return change


def set_spec(skills):
    annotations = {names.SETTINGS_ANNOTATION: json.dumps({"scope": "public"})}
    skills.api.patch("configmaps", "plain", {"metadata": {"annotations": annotations}})
    skills.api.patch("skills", "inline", {"spec": {"enabled": False}})


def lose_revision(skills):
    skills.api.delete("skillrevisions", skills.statuses()["plain"]["latestRevision"])


@pytest.mark.parametrize(
    ("change", "fetched", "changed"),
    [
        (lambda _: None, set(), set()),
        (lambda skills: skills.write_source("plain", document("New.")), {"plain"}, {"plain"}),
        (set_spec, {"plain", "inline"}, {"plain", "inline"}),
        (lose_revision, {"plain"}, {"plain"}),
        (set_note(lambda old: old[:-5]), {"plain"}, set()),
        (set_note(lambda old: old.replace('"version":1', '"version":2')), {"plain"}, set()),
        (set_note(lambda _: None), {"plain"}, set()),
    ],
    ids=["nothing", "files", "spec", "revision", "cut note", "later note", "no note"],
)
def test_a_new_leader_fetches_only_the_sources_that_have_changed(change, fetched, changed):
    async def play():
        skills = Skills(0)
        await skills.begin()
        before = skills.statuses()
        assert before["doubtful"]["warnings"] and not before["broken"]["live"]["enabled"]
        assert await skills.fail_over(change) == fetched
        assert {name for name, now in skills.statuses().items() if now != before[name]} == changed
        assert await skills.fail_over(lambda _: None) == set()

    clock.run(play())


def test_another_release_reads_every_source_again():
    async def play():
        skills = Skills(0)
        await skills.begin()
        before = skills.statuses()
        with patch.object(source_notes, "program_hash", lambda: "another"):
            assert await skills.fail_over(lambda _: None) == before.keys()
        assert skills.statuses() == before

    clock.run(play())


def test_an_edit_goes_ahead_of_a_large_sync():
    async def play():
        skills = Skills(0)
        await skills.begin()
        before = skills.statuses()["plain"]["traffic"]
        for number in range(150):
            skills.write_source(f"new-{number}", document("New."))
        skills.write_source("plain", document("Edited."))
        while skills.statuses()["plain"]["traffic"] == before:
            await asyncio.sleep(0.05)
        assert len(skills.statuses()) < 100

    clock.run(play())
