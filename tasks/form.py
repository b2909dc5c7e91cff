"""A flow's parameters as Prefect's form shows them: in which order, in which words, and what it refuses."""

import inspect
import re
from typing import Annotated

import pydantic

from trimtab.settings.conflicts import Clause, Conflict, Schema
from trimtab.settings.fields import OnCommandLine, refusal
from trimtab.settings.models import Settings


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


def _present(option: str, schema: Schema) -> Schema:
    """It does without `required`, which Prefect ignores when a deployment is saved."""
    return {"not": {"properties": {option: {"not": schema}}}}


def _met(clause: Clause, model: type[Settings]) -> Schema:
    """An option that is left out has its default."""
    if clause.holds(model.model_fields[clause.option].default):
        return {"properties": {clause.option: clause.schema}}
    return _present(clause.option, clause.schema)


def _rule(conflict: Conflict, model: type[Settings]) -> Schema:
    """The message stands at the blamed field, or above the form if that is left out."""
    blamed, cause = conflict.clauses[0].option, in_form_terms(conflict.message, model)
    refused = refusal(f"{cause}. A correction")
    return {
        "if": {"allOf": [_met(clause, model) for clause in conflict.clauses]},
        "then": {"if": _present(blamed, {}), "then": {"properties": {blamed: refused}}, "else": refused},
    }


def rules_between_fields(model: type[Settings]) -> Schema:
    """A flow's signature cannot say them, so only a deployment of `trimtab serve` has them."""
    return {"allOf": [_rule(conflict, model) for conflict in model.CONFLICTS]}
