"""Values of several options that do not go together. Each is stated once, for a run and for Prefect's form."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Schema = dict[str, Any]


class Clause(NamedTuple):
    """Something about one option's value."""

    option: str
    holds: Callable[[Any], bool]
    """Of the value in the settings."""
    schema: Schema
    """The same in JSON Schema, of the value in the form."""


_FILLED_IN: Schema = {"not": {"type": "null"}, "pattern": r"\S", "minItems": 1}
"""Each keyword applies only to values of its own type."""


def given(option: str) -> Clause:
    return Clause(option, lambda value: value not in (None, ()), _FILLED_IN)


def absent(option: str) -> Clause:
    return Clause(option, lambda value: value in (None, ()), {"not": _FILLED_IN})


def one_of(option: str, *values: str | bool) -> Clause:
    return Clause(option, lambda value: value in values, {"enum": list(values)})


def includes(option: str, item: str) -> Clause:
    return Clause(option, lambda items: item in items, {"contains": {"const": item}})


class Conflict:
    """Settings are refused if all its clauses hold. The form blames the option of the first."""

    def __init__(self, message: str, *clauses: Clause) -> None:
        self.message, self.clauses = message, clauses

    def is_in(self, values: Mapping[str, Any]) -> bool:
        return all(clause.holds(values[clause.option]) for clause in self.clauses)
