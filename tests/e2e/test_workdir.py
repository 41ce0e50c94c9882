"""Which files a script's paths mean under `serve --workdir`, and what it is told of the rest."""

from tests.harness.serve import ServeSite
from tests.harness.skills import typed

SCRIPT = {
    "SKILL.md": "---\nname: shell\ndescription: Runs a command.\n---\nRun `scripts/run.sh`.\n",
    "scripts/run.sh": 'eval "$1"\n',
}
VOLUME = "permissions: {volumes: [{claim: data, path: /data}], workdir: /data}\n"


def test_paths_mean_what_the_caller_meant(adopt, tmp_path):
    workdir, hidden = tmp_path / "workdir", tmp_path / "hidden"
    for folder in (workdir, hidden):
        folder.mkdir()
        (folder / "a.txt").write_text(folder.name)
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "log", "--workdir", workdir))

    def shell(*args, **more):
        return site.output("shell", {"script": "scripts/run.sh", "args": args, **more})

    site.deploy("shell", SCRIPT)
    assert shell("cat a.txt", files={"a.txt": "sent"})["stdout"] == "sent"
    assert shell("printf made >a.txt")["files"] == {"a.txt": "made"}
    reached = shell('cat "$2"', f"{workdir}/a.txt", "/usr/bin", "/v1/users", "/dev/stdin")
    assert (reached["stdout"], reached.get("warnings")) == ("workdir", None)
    for argument in (str(hidden), f"--folder={hidden}"):
        [warning] = shell("true", argument)["warnings"]
        assert warning.startswith(f"The path {hidden} is outside the sandbox")

    site.deploy("shell", SCRIPT | {"skill.yaml": VOLUME})
    assert shell("cat a.txt")["stdout"] == "workdir"
    assert shell("cat a.txt", files={"a.txt": "sent"})["stdout"] == "sent"
    assert "../hidden is outside" in shell("true", "../hidden")["warnings"][0]


def test_a_skill_with_no_volume_keeps_its_workspace_and_its_examples(adopt, tmp_path):
    (workdir := tmp_path / "workdir").mkdir()
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "log", "--workdir", workdir))
    site.deploy("a", typed('open("made", "w"); return {"files": os.listdir()}', examples=[{}]))
    assert site.output("a", {}) == {"files": ["made"]}
    site.put("a", typed("return 1 / 0", examples=[{}]))
    site.wait_stalled("a", "CheckFailed")
