"""Starts the proxy, and ends it on SIGTERM."""

import argparse
import asyncio
import os
import signal
import sys
from pathlib import Path

import uvloop

from skill_operator.egress.proxy import Proxy
from skill_operator.runner.network.rules import Rules


async def main() -> None:
    parser = argparse.ArgumentParser(prog="egress", description="Carry a revision's connections.")
    parser.add_argument("--network", type=Rules.from_json, required=True, help="as the runner's")
    parser.add_argument("--secrets", type=Path, required=True, help="holds <secret>/<key> files")
    parser.add_argument("--state", type=Path, required=True, help="a folder that outlasts restarts")
    parser.add_argument("--local", action="store_true", help="exit when stdin closes")
    options = parser.parse_args()
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, os._exit, 0)
    if options.local:
        loop.add_reader(sys.stdin, os._exit, 0)
    await Proxy(options.network, options.secrets, options.state).serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
