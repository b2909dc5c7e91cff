"""The changes that were seen to make a program fail, so that they do not come back the next night."""

import datetime
from collections.abc import Iterable
from pathlib import Path

import pydantic

from trimtab.build.changes import Change
from trimtab.build.recipe import Recipe
from trimtab.errors import Damaged
from trimtab.runtime.files import read_json, write_json
from trimtab.workspace.problem_files import Note, move_aside

FILE = "rejected.json"
_REMEMBERED_FOR = datetime.timedelta(days=14)
"""The fault is often the program's own, and may have been mended by then."""


class _Rejection(pydantic.BaseModel):
    change: Change
    judged_by: str
    date: datetime.date


_STORED = pydantic.TypeAdapter(list[_Rejection])


class Rejections:
    def __init__(self, workspace: Path, judged_by: str, note: Note) -> None:
        """`judged_by` stands for the check and the limits. What others rejected is tried again."""
        self._path, self._judged_by, self._today = workspace / FILE, judged_by, datetime.date.today()
        try:
            stored = _STORED.validate_python(read_json(self._path)) if self._path.exists() else []
        except (Damaged, pydantic.ValidationError):
            note(f"{self._path} is damaged. It is now {move_aside(self._path).name}, and what it held is tried again.")
            stored = []
        self._all = [one for one in stored if self._today - one.date < _REMEMBERED_FOR]
        for one in (one for one in self._all if one.judged_by == judged_by):
            again = f"before {one.date + _REMEMBERED_FOR}, unless you delete {self._path}"
            note(f"On {one.date}, {one.change} was rejected. It is not tried again {again}.")

    @property
    def changes(self) -> set[Change]:
        return {one.change for one in self._all if one.judged_by == self._judged_by}

    def taken_out_of(self, recipe: Recipe) -> Recipe:
        rejected = self.changes
        return recipe.only(lambda change: change not in rejected)

    def add(self, causes: Iterable[Change]) -> None:
        self._all += [_Rejection(change=cause, judged_by=self._judged_by, date=self._today) for cause in causes]
        self.save()

    def save(self) -> None:
        write_json(self._path, [{**dict(one), "date": str(one.date)} for one in self._all])
