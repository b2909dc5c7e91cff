"""Read the space of options from the GCC in use."""

import os
import re
from collections.abc import Collection

from trimtab.errors import UserError, first_error
from trimtab.runtime.process import run
from trimtab.runtime.safeguards.changes import ChangeKind, Permit
from trimtab.runtime.safeguards.groups import OMIT_FRAME_POINTER, group_of
from trimtab.searches.flags.space import FlagSpace, Option

_TIME_LIMIT = 30
_LINE = re.compile(r"^ +(-f|--param=)([\w-]+)(=(?:<(-?\d+),(\d+)>|\[([\w|-]+)\]|<number>)?)?(?:\s+(\S.*))?\s*$")
_LEAST_REACH = 256
"""How far a parameter that states no range is taken, unless its default calls for more."""


def _spread(low: int, high: int, default: int, most: int) -> list[int]:
    """At most `most` values, closer together at the low end, with the ends and the default among them."""
    if high - low < most:
        return list(range(low, high + 1))
    steps = max(most - 2, 1)
    values = {low - 1 + round((high - low + 1) ** (step / steps)) for step in range(steps + 1)}
    return sorted(values | {default} if len(values) < most else values)


def _parameter(name: str, low: str | None, high: str | None, stated: int, most: int) -> Option:
    least, greatest = int(low or 0), int(high) if high else max(16 * stated, _LEAST_REACH)
    default = min(max(stated, least), greatest)  # some defaults lie outside their own range
    values = _spread(least, greatest, default, most)
    wanted = (least, default // 3, 2 * default + 2, 10 * default + 20)
    probes = {min(range(len(values)), key=lambda index: abs(values[index] - value)) for value in wanted}
    probes = {index for index in probes if values[index] != stated}
    return Option(tuple(f"--param={name}={value}" for value in values), tuple(sorted(probes)), group_of(name))


def parse_option(line: str, most_values: int) -> tuple[str, Option] | None:
    """None for a line that is no option of C's, or whose values GCC does not list."""
    if not (found := _LINE.match(line)):
        return None
    prefix, name, has_value, low, high, words, state = found.groups()
    state = (state or "").strip()
    if state.startswith(("-f", "[available in")):
        return None
    if words:
        values = words.split("|")[:most_values]
        probes = tuple(index for index, value in enumerate(values) if value != state)
        return name, Option(tuple(f"{prefix}{name}={value}" for value in values), probes, group_of(name))
    if prefix == "--param=" and re.fullmatch(r"-?\d+", state):
        return name, _parameter(name, low, high, int(state), most_values)
    if has_value:
        return None
    name, probes = name.removeprefix("no-"), {"[enabled]": (1,), "[disabled]": (0,)}.get(state, (0, 1))
    return name, Option((f"-f{name}", f"-fno-{name}"), probes, group_of(name))


def read_space(compiler: str, taken: Collection[str], allowed: Collection[str], most_values: int) -> FlagSpace:
    """`taken` are the names of the options that the build sets itself. `allowed` are unsafe groups."""
    options: dict[str, Option] = {}
    for kind in ("optimize", "param"):
        status, printed = run(["env", "LC_ALL=C", compiler, "-Os", "-Q", f"--help={kind}"], _TIME_LIMIT)
        if status != 0:
            raise UserError(f"{compiler} does not list its options: {first_error(printed)}.")
        for name, option in filter(None, (parse_option(line, most_values) for line in printed.splitlines())):
            if name == OMIT_FRAME_POINTER and option.group not in allowed:
                option = Option((f"-fno-{name}",), (0,))
            option = option.only(lambda flag: Permit(allowed).admits(ChangeKind.FLAG, flag))
            if option.flags and name not in taken and option.group in (None, *allowed):
                options.setdefault(name, option)
    has_z = run([compiler, "-Oz", "-E", "-x", "c", os.devnull], _TIME_LIMIT).status == 0
    level = Option(("-Os", "-Oz"), (0, 1)) if has_z else Option(("-Os",), (0,))
    return FlagSpace((level, *options.values()), start=("-Os",))
