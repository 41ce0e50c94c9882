"""Starts the runner from its folder alone, wherever that has been copied."""

import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).absolute().parent
    sys.path.append(str(folder.parent))
    import_module(f"{folder.name}.main").main()
