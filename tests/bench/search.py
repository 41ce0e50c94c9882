"""How long a search takes among 1,000 skills, and the memory of the server that answers it.

python tests/bench/search.py FOLDER [OPTIONS OF `skillctl serve`]

The descriptions come from the skills in FOLDER, repeated if there are fewer than 1,000.
"""

import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import httpx
import yaml

from skill_operator.cli.commands.eval.skills import SearchedSkills, load_skills, searchable_texts

CASES = yaml.safe_load(Path(__file__).with_name("search_requests.yaml").read_bytes())


def search(client, request):
    start = time.perf_counter()
    client.get("/v1/skills", params={"q": request}).raise_for_status()
    return round(1000 * (time.perf_counter() - start), 1)


def cpu_ms(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return 1000 * sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


async def ranking_cpu_ms(definitions):
    """BM25 alone, without HTTP, the check of who may see what, or the server's other work."""
    repeated = islice(cycle(definitions.values()), 1000)
    skills = SearchedSkills({f"skill-{index}": it for index, it in enumerate(repeated)}, None)
    await skills.find("first")
    start = time.process_time()
    for case in CASES:
        await skills.find(case["request"])
    return round(1000 * (time.process_time() - start) / len(CASES), 1)


def measure(source, options):
    definitions = load_skills(source)
    texts = list(islice(cycle(searchable_texts(definitions)), 1000))
    with tempfile.TemporaryDirectory() as scratch:
        for index, text in enumerate(texts):
            front = json.dumps({"description": text}, ensure_ascii=False)
            (folder := Path(scratch, f"skill-{index}")).mkdir()
            (folder / "SKILL.md").write_text(f"---\n{front}\n---\nSteps.\n", "utf-8")
        command = [Path(sys.executable).with_name("skillctl"), "serve", scratch, "--port", "0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([*command, *options], **pipes) as server:
            try:
                count, url = re.search(
                    r"(\d+) skills on (.*)/v1", server.stdout.readline()
                ).groups()
                with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                    first = search(client, "first")
                    # Only embeddings find anything for this, once every skill has one.
                    while options and not client.get("/v1/skills?q=qzqz").json()["skills"]:
                        time.sleep(0.5)
                    before = cpu_ms(server.pid)
                    times = [search(client, case["request"]) for case in CASES * 3]
                    used = cpu_ms(server.pid) - before
                status = Path(f"/proc/{server.pid}/status").read_text()
            finally:
                server.terminate()
    return {
        "skills": int(count),
        "ranking_cpu_ms": asyncio.run(ranking_cpu_ms(definitions)),
        "first_ms": first,
        "median_ms": round(statistics.median(times), 1),
        "p95_ms": round(statistics.quantiles(times, n=20)[-1], 1),
        "server_cpu_ms": round(used / len(times), 1),
        "peak_mib": int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024,
    }


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), sys.argv[2:]), indent=2))
