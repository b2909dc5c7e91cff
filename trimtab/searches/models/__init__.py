"""The shipped models of what a decision saves, by the name of the search that makes it."""

from pathlib import Path

from trimtab.settings.choices import Problem

SHIPPED_MODELS = {name.value: Path(__file__).with_name(f"{name}.npz") for name in (Problem.INLINING, Problem.PASSES)}
