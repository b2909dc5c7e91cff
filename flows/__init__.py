"""The Prefect flows."""

import importlib
import sys
from pathlib import Path

# Prefect puts the working folder first on the path when it loads a flow, and many projects have a tasks.py.
sys.path.insert(0, str(Path(__file__).parents[1]))
try:
    importlib.import_module("tasks")
finally:
    del sys.path[0]
