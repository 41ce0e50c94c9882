"""Turns a lock into the plan that `runner/install.py` carries out, in a pod or under `serve`."""

import base64
import json
import zlib

from skill_operator.api.lock import Lock
from skill_operator.api.revision import Revision
from skill_operator.runner.install import PLAN_VARIABLE

MAX_PLAN = 120_000
"""Linux refuses an environment variable of over 128 KiB."""


def plan_variables(revision: Revision, lock: Lock) -> dict[str, str]:
    """Returns the environment variable from which the installer reads its plan."""
    plan = {
        "packages": [package.to_json() for package in lock.packages],
        "unfit_pythons": lock.unfit_pythons,
        "project": [each for each in revision.packages.python if each not in lock.failures],
        "inferred": {
            name: modules
            for name, modules in revision.inferred.items()
            if name not in lock.failures
        },
        "imports": [each.module for each in revision.packages.imports],
        "npm": lock.npm,
    }
    return {PLAN_VARIABLE: base64.b64encode(zlib.compress(json.dumps(plan).encode())).decode()}
