"""Which of the options that were saved in the UI hold after `trimtab serve` has been started again."""

import dataclasses
import itertools
import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from trimtab.errors import UserError
from trimtab.settings.optimize import OptimizeSettings

Options = Mapping[str, Any]
"""By the names of the flow's parameters, with values as in JSON. What was not given is left out."""


@dataclasses.dataclass(frozen=True)
class Merged:
    settings: OptimizeSettings
    sentences: list[str]
    """What became of each option that was saved in the UI."""


def _value(options: Options, name: str) -> Any:
    """The form saves an empty box as empty text."""
    value = options.get(name, to_jsonable_python(OptimizeSettings.model_fields[name].get_default(), fallback=str))
    return None if value == "" else value


def _conflict(options: Options) -> str | None:
    try:
        OptimizeSettings.of(**options)
    except UserError as error:
        return str(error)
    return None


def _those_that_suit(command_line: Options, edits: Options) -> Options:
    """Some suit it only as a pair, such as a build and an empty source."""
    if not _conflict({**command_line, **edits}):
        return edits
    kept: dict[str, Any] = {}
    for names in (*itertools.combinations(edits, 2), *itertools.combinations(edits, 1)):
        more = {name: edits[name] for name in names}
        kept |= {} if _conflict({**command_line, **kept, **more}) else more
    return kept


def merge(command_line: Options, last_command_line: Options, saved: Options) -> Merged:
    """The UI's edits are what differs from the last command line. Each holds unless this one gives it anew."""
    names = OptimizeSettings.model_fields
    saved = {"workspace": last_command_line["workspace"], **saved}  # the form can omit it, but it has no default
    edits = {name: _value(saved, name) for name in names if _value(saved, name) != _value(last_command_line, name)}
    replaced = [name for name in edits if name in command_line and command_line[name] != last_command_line.get(name)]
    wanted = {name: value for name, value in edits.items() if name not in replaced}
    kept = _those_that_suit(command_line, wanted)
    dropped = [name for name in wanted if name not in kept]

    def shown(name: str) -> str:
        return f"{name} = {json.dumps(edits[name], ensure_ascii=False)}"

    sentences = [f"Kept from the UI: {shown(name)}" for name in kept]
    sentences += [f"The command line replaces {shown(name)}" for name in replaced]
    sentences += [
        f"Dropped {shown(name)}. {_conflict({**command_line, **kept, name: edits[name]})}" for name in dropped
    ]
    return Merged(OptimizeSettings.of(**{**command_line, **kept}), sentences)
