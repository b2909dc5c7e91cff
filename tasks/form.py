"""A flow's parameters as Prefect's form shows them: in which order, in which words, and what it refuses."""

import inspect
import re
from typing import Annotated, Any

import pydantic

from trimtab.settings.choices import WITH_A_SOURCE_TOO, Group
from trimtab.settings.fields import OnCommandLine, shaped
from trimtab.settings.models import Settings
from trimtab.settings.optimize import NOT_WITH_BUILD, ONLY_WITH_BUILD

Schema = dict[str, Any]
_FILLED_IN: Schema = {"type": "string", "pattern": r"\S"}
_BLANK: Schema = {"not": _FILLED_IN}


def in_form_terms(text: str, model: type[Settings]) -> str:
    """With the names of the form's fields in the place of the command line's."""
    names = {model.flag_of(name): name for name in model.model_fields} | {"SOURCE": "source"}
    return re.sub(r"--[a-z-]+|SOURCE", lambda word: f'"{names[word[0]]}"' if word[0] in names else word[0], text)


def parameters(model: type[Settings]) -> list[inspect.Parameter]:
    """They keep the model's order for callers, and each says where it stands in the form."""
    order = list(dict.fromkeys([*model.FIRST_IN_THE_FORM, *model.model_fields]))
    found = []
    for name, field in model.model_fields.items():
        example = f" For example: {field.examples[0]}" if field.examples else ""
        description = in_form_terms(field.description or "", model) + example
        schema: Schema = {"position": order.index(name)}
        schema |= field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
        if field.annotation == str | None:
            schema["default"] = ""  # which means the same as None, and opens the form's box for text
        limits = [limit for limit in field.metadata if not isinstance(limit, OnCommandLine)]
        annotation = Annotated[field.annotation, description, *limits]  # type: ignore[name-defined]
        default = pydantic.Field(field.default, description=description, json_schema_extra=schema)
        found.append(
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)
        )
    return found


def _left_empty(names: tuple[str, ...], reason: str) -> Schema:
    """Each keyword applies only to values of its own type."""
    empty = {"maxItems": 0, "not": {"type": "number"}, **shaped(f"nothing, since {reason}", r"^\s*$")}
    return {"properties": dict.fromkeys(names, empty)}


def _needed(name: str, reason: str) -> Schema:
    """When a deployment is saved, Prefect ignores `required`. It holds to `dependentRequired`."""
    return {
        "required": [name],
        "dependentRequired": {"workspace": [name]},
        "properties": {name: {"type": "string", **shaped(reason, r"\S")}},
    }


def _without(group: Group) -> Schema:
    return {"items": shaped("a group that is not denied", f"^(?!{group}$)")}


def rules_of_optimize() -> Schema:
    """Between its fields. A flow's signature cannot say them, so only a deployment of `trimtab serve` has them."""
    return {
        "allOf": [
            {
                "if": {"properties": {"build": _BLANK}},
                "then": _left_empty(ONLY_WITH_BUILD, '"build" is empty'),
                "else": _left_empty(NOT_WITH_BUILD, '"build" is given'),
            },
            {
                "if": {"properties": {"source": _BLANK}},
                "then": _needed("build", 'a command, since "source" is empty'),
            },
            {
                "if": {"properties": {"max_slowdown": {"type": "null"}}},
                "else": _needed("benchmark", 'a command, since "max_slowdown" is given'),
            },
            {
                "if": {"properties": {"build": _BLANK, "link": _BLANK}},
                "then": _left_empty(("check",), '"build" and "link" are empty'),
            },
            {
                "if": {"properties": {"build": _BLANK}},
                "then": {"properties": {"allow": {"items": {"enum": sorted(WITH_A_SOURCE_TOO)}}}},
            },
            *(
                {"if": {"properties": {"deny": _without(group)}}, "else": {"properties": {"allow": _without(group)}}}
                for group in Group
            ),
        ]
    }
