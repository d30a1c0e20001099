"""The tests' throwaway servers. They are kept out of harness.py, where their imports would slow the bare forks."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import KINDS

__all__ = ["KINDS"]
