"""Measures how many public skills load, and how many of a sample start on the cluster.

`mirror` runs outside the testbed, and downloads the sample's packages. `measure` runs inside it,
on an installation with tests/cluster/values.yaml, which says where to serve them.
"""

import argparse
import json
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from skill_operator.loader.folder import discover
from tests.bench.public import mirror, sample, trial
from tests.harness import platform
from tests.harness.cluster import ClusterSite
from tests.harness.servers import serving

BATCH = 10


def fill_mirror(skills):
    for skill in skills:
        if not (definition := trial.on_disk(skill).load().definition):
            continue
        packages = definition.packages
        declared = [*definition.settings.dependencies.python, *packages.python]
        inferred = sorted({each.distribution for each in packages.imports if each.supplied})
        mirror.add(mirror.from_pypi, declared)
        if not mirror.add(mirror.from_pypi, declared + inferred):
            for name in inferred:
                mirror.add(mirror.from_pypi, [*declared, name])
        if not mirror.add(mirror.from_npm, packages.npm):
            for name, wanted in packages.npm.items():
                mirror.add(mirror.from_npm, {name: wanted})


def measure(skills, results, options):
    """Adds to `results` the findings of each skill that it lacks."""
    pending = [skill for skill in skills if skill.id not in results]
    deadline = time.monotonic() + 60 * options.minutes
    port = urlsplit(platform.values()["packageIndex"]["url"]).port
    with serving(mirror.Mirror, port), ThreadPoolExecutor(4) as threads:
        while pending and time.monotonic() < deadline:
            batch, pending = pending[:BATCH], pending[BATCH:]
            names = [f"skill-{number}" for number in range(len(batch))]
            with closing(ClusterSite("public")) as site:
                found = threads.map(partial(trial.try_skill, site), names, batch)
                results |= zip((skill.id for skill in batch), found, strict=True)
            if options.results:
                options.results.write_text(json.dumps(results, indent=1))
            print(f"{len(pending)} skills are left", flush=True)


def report_loading(checkouts):
    found = [skill for checkout in checkouts for skill in discover(checkout)]
    found = [skill for skill in found if skill.path.name not in sample.RESTRICTED]
    loaded = sum(not skill.load().errors for skill in found)
    print(f"{loaded} of {len(found)} skills load ({loaded / len(found):.1%})")


def report_starting(results):
    """Lists each skill that fails once, under the cause of its first finding."""
    failing, lacking = defaultdict(list), defaultdict(list)
    for id, findings in sorted(results.items()):
        at_start = [finding for finding in findings if finding[0] == "start"]
        if shown := at_start or findings:
            details = ", ".join(sorted({str(finding[2]) for finding in shown}))
            (failing if at_start else lacking)[shown[0][1]].append(f"{id}: {details}")
    starting = len(results) - sum(map(len, failing.values()))
    complete = sum(not findings for findings in results.values())
    print(f"{starting} of {len(results)} start, and {complete} also have every later import")
    for title, causes in (("Do not start", failing), ("Lack a later import", lacking)):
        for cause, lines in sorted(causes.items(), key=lambda item: -len(item[1])):
            print(f"\n{title}: {cause} ({len(lines)})", *lines, sep="\n  ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["mirror", "measure", "report"])
    parser.add_argument("checkouts", nargs="+", type=lambda text: Path(text).resolve(strict=True))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--results", type=Path, help="keeps the findings, to resume from")
    parser.add_argument("--minutes", type=float, default=600, help="starts no batch after this")
    options = parser.parse_args()

    population = sample.script_skills(options.checkouts)
    skills = sample.draw(population, options.seed, options.count)
    if options.step == "mirror":
        report_loading(options.checkouts)
        print(f"Seed {options.seed} draws {len(skills)} of {len(population)} script skills")
        fill_mirror(skills)
        return
    saved = options.results and options.results.exists()
    results = json.loads(options.results.read_text()) if saved else {}
    if options.step == "measure":
        measure(skills, results, options)
    report_starting({skill.id: results[skill.id] for skill in skills if skill.id in results})


main()
