"""How long `skillctl lint` takes, from start to exit, for one skill and for 1,000."""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SKILLS = sorted((Path(__file__).parents[2] / "skills").glob("*/"))


def timed(folder, cache):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
    command = [Path(sys.executable).with_name("skillctl"), "lint", folder]
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, env=env, check=True, capture_output=True)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return {"cpu_seconds": round(used, 3), "seconds": round(time.perf_counter() - start, 3)}


def measure():
    with tempfile.TemporaryDirectory() as scratch:
        many, cache = Path(scratch, "skills"), Path(scratch, "bytecode")
        for index in range(1000):
            shutil.copytree(SKILLS[index % len(SKILLS)], many / f"skill-{index}")
        runs = [timed(SKILLS[-1], cache) for _ in range(6)][1:]  # The first compiles bytecode.
        median = sorted(runs, key=lambda run: run["cpu_seconds"])[2]
        return {"one": median, "thousand": timed(many, cache)}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
