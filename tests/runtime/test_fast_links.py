"""The pipeline of an advised link that has fast functions."""

import dataclasses
import signal

import pytest
from command_line import run
from links import Link

from trimtab.runtime.advice import Advice

MISTYPED_CALL = """
int next(int x) { return x + 1; }
long other(long x, long y) { return 0; }
int (*volatile step)(int) = next;
int main(int count, char **words) {
    if (count > 1)
        step = (int (*)(int))other;
    return step(-1);
}
"""


@pytest.mark.parametrize("level", ["Os", "O2"])
def test_it_keeps_the_checks_of_cfi_that_only_an_object_shows(tmp_path, level):
    link = Link(tmp_path, source=MISTYPED_CALL, flags=("-fsanitize=cfi-icall", "-fno-sanitize-ignorelist"))
    link.unit = dataclasses.replace(link.unit, lto=dataclasses.replace(link.unit.lto, fast_level=level))
    link.launched(Advice())
    assert run(tmp_path / "program", "mistyped").returncode == -signal.SIGILL
