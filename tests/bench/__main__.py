"""Runs the benchmarks that are named. `scripts/bench` sets up what they need."""

import json
import sys
from importlib import import_module

for name in sys.argv[1:]:
    print(f"\n{name}", flush=True)
    if figures := import_module(f"tests.bench.{name}").measure():
        print(json.dumps(figures, indent=2))
