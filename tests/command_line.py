"""Run the trimtab command: as a process with a Prefect server, or in this one without Prefect, which is far quicker."""

import contextlib
import dataclasses
import importlib
import io
import itertools
import os
import subprocess
import sys
from unittest import mock

ALWAYS_WITH = os.environ.get("TESTS_ALWAYS_WITH_SERVER")
"""Set it to a Prefect server's address to run whatever `trimtab` is on PATH every time, such as an earlier release."""


def run(*argv, cwd=None, input=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    argv = list(map(str, argv))
    return subprocess.run(argv, cwd=cwd, env=environment, input=input, capture_output=True, text=True, timeout=900)


def ran(*argv, **options):
    """The output of a command that must succeed."""
    done = run(*argv, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def ticking(seconds=4):
    """A clock that moves only when it is read, so that a run does the same work on any machine."""
    return itertools.count(0, seconds).__next__


def _without_prefect(name, settings, host):
    pipeline = importlib.import_module(f"trimtab.pipeline.{name}")
    return getattr(pipeline, name)(settings, dataclasses.replace(host, clock=ticking(), started=None))


def trimtab(*arguments, cwd=".", server=None):
    if server := server or (ALWAYS_WITH and {"PREFECT_API_URL": ALWAYS_WITH}):
        return run("trimtab", *arguments, cwd=cwd, **server)
    from trimtab.cli import main

    main._read_source_once.cache_clear()
    argv, output, errors = ["trimtab", *map(str, arguments)], io.StringIO(), io.StringIO()
    with (
        mock.patch.object(main, "call_flow", _without_prefect),
        mock.patch.object(sys, "argv", argv),
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
    ):
        try:
            main.main()
        except SystemExit as ended:
            return subprocess.CompletedProcess(argv, ended.code, output.getvalue(), errors.getvalue())
    raise AssertionError("the command always ends by exiting")
