"""Finishes the start of every Python in a call. Its folder comes first on PYTHONPATH."""

# ruff: noqa: PTH118, PTH120
import os
import sys


def _customise() -> None:
    here = os.path.dirname(__file__)
    # PYTHONPATH comes before the image's own packages, and inferred ones must come after them.
    inferred = [folder for folder in sys.path if folder.endswith("/.inferred")]
    sys.path[:] = [folder for folder in sys.path if folder not in (here, *inferred)] + inferred

    # For `python -m NAME ...`, only the original arguments still hold the name.
    original = getattr(sys, "orig_argv", None)
    if original and sys.argv[0] == "-m" and original[-len(sys.argv)] in ("pip", "-mpip"):
        tools = os.path.join(os.path.dirname(here), "python_tools.py")
        os.execv(sys.executable, [sys.executable, tools, "pip", "", *sys.argv[1:]])

    # This file hides any other of its name, so it runs that one.
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_customise()
