"""Gives the files that make a folder of skills a Helm chart, for Argo CD to sync."""

_FILES = ("Chart.yaml", "values.yaml", ".helmignore", "templates/skills.yaml")


def chart_files() -> dict[str, bytes]:
    from importlib import resources

    folder = resources.files("skill_operator.cli.scaffold") / "templates/gitops"
    return {path: (folder / path.lstrip(".")).read_bytes() for path in _FILES}
