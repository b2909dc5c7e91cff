"""What a worker remembers of how passes were numbered, which spares each later trial of that code a run."""

from trimtab.runtime.pass_switches import Numbering

_MOST_FUNCTIONS = 50_000


class Numberings:
    def __init__(self) -> None:
        self._by_code: dict[str, Numbering] = {}
        self._functions = 0

    def get(self, code_name: str | None) -> Numbering | None:
        return self._by_code.get(code_name or "")

    def put(self, code_name: str | None, numbering: Numbering | None) -> None:
        """The oldest are forgotten first."""
        if code_name and numbering:
            self._functions += _functions(numbering) - _functions(self._by_code.pop(code_name, None))
            while self._by_code and self._functions > _MOST_FUNCTIONS:
                self._functions -= _functions(self._by_code.pop(next(iter(self._by_code))))
            self._by_code[code_name] = numbering


def _functions(numbering: Numbering | None) -> int:
    return max(map(len, numbering.generating.values()), default=1) if numbering else 0


NUMBERINGS = Numberings()
