"""A mistake ends with its cause and exit status 2, and leaves no workspace behind."""

import pytest
from command_line import run, trimtab
from helpers import Sample, snapshot

from benchmarks.limits import refusal
from trimtab.errors import first_error
from trimtab.workspace.folder import Workspace


def refused(source, workspace, *options, server=None):
    done = trimtab("optimize", source, "--workspace", workspace, *options, server=server)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert "Traceback" not in done.stderr
    message = done.stderr[done.stderr.index("trimtab: ") :]
    assert len(message.splitlines()) <= 2
    return message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "does not exist"),
        ('[{"file": ', "not valid JSON"),
        ("[]", "is empty"),
        ("{}", "JSON list"),
        ('[{"directory": ".", "file": "a.c"}]', "Entry 1"),
        ('[{"directory": ".", "file": "a.c", "command": "gcc -Os -c a.c"}]', "use `trimtab flags`"),
        ('[{"directory": ".", "file": "a.c", "command": "clang-99 -Os -c a.c"}]', "clang-99, is not installed"),
        ('[{"directory": ".", "file": "a.c", "command": "clang-22 -c a.c"}]', "built at -O0"),
        ('[{"directory": ".", "file": "a.c", "command": "clang-22 -Oz -O2 -c a.c"}]', "add -Oz after any other level"),
        ('[{"directory": ".", "file": "a.c", "command": "clang-22 -Oz -flto -c a.c"}]', "cannot optimise a link step"),
        ('[{"directory": "gone", "file": "a.c", "command": "clang-22 -Oz -c a.c"}]', "If the checkout has moved"),
        ('[{"directory": ".", "file": "a.c", "arguments": ["clang-22", "-D\\u0000"]}]', "no command or path can"),
    ],
)
def test_bad_database(tmp_path, text, cause):
    if text:
        (tmp_path / "compile_commands.json").write_text(text)
    assert cause in refused(tmp_path, tmp_path / "workspace")
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--budget", "soon"], "not a duration"),
        (["--link", "cc *.o"], "{objects}"),
        (["--check", "true"], "without --link"),
        (["--problem", "flags", "--agent", "dqn"], "nothing is trained with --problem flags"),
        (["--problem", "priority", "--agent", "dqn"], "a priority is a number"),
        (["--problem", "allocation", "--agent", "es"], "only the inlining policy"),
        (["--objective", "score"], "only register allocation"),
        (["--problem", "eviction", "--encoder"], "`trimtab encoder`"),
        (["--objects", "app/*"], "matches no source and no object"),
        (["--start", "nowhere.npz"], "nowhere.npz"),
        (["--rounds", "0"], "Bad --rounds"),
        (["--budget", "1s"], "longer --budget"),
        (["--link", "clang++-22 {objects} -lnothing -o {output}"], "--link command exited with status 1"),
        (["--link", "echo {objects} > {output}"], "other than an ELF file"),
        (["--link", "clang++-22 {objects} -o {output}", "--check", "echo no good; false"], "(no good)"),
    ],
)
def test_bad_option(sample, tmp_path, options, cause):
    assert cause in refused(sample.folder, tmp_path / "new" / "workspace", *options)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("a database's size", "larger than 512 MiB"),
        ("a command's length", "over 524,288 characters"),
        ("nesting of response files", "more than 64 response files"),
        ("size of response files", "more than 8 MiB"),
        ("decisions in a module", "more than 1,000,000 questions"),
    ],
)
def test_input_past_a_limit_is_refused_within_little_memory(tmp_path, limit, cause):
    (line,) = refusal(limit, tmp_path / "input")[1].splitlines()
    assert cause in line


def test_corpus_with_no_decisions(sample, tmp_path, server):
    sample.entries = []
    sample.add("leaf.cc", "int leaf() { return 1; }")
    assert "no inlining decision" in refused(sample.folder, tmp_path / "workspace", server=server)
    assert not (tmp_path / "workspace").exists()


def test_folder_that_is_not_a_workspace_is_left_alone(tmp_path):
    sample = Sample(tmp_path)
    before = snapshot(tmp_path)
    assert "not a trimtab workspace" in refused(sample.folder, tmp_path)
    assert snapshot(tmp_path) == before


def test_workspace_of_a_later_release(sample, tmp_path):
    (tmp_path / "workspace.json").write_text('{"format": 99}')
    assert "format 99" in refused(sample.folder, tmp_path)


def test_busy_workspace(sample, tmp_path):
    with Workspace(tmp_path / "workspace").opened():
        assert "Another run" in refused(sample.folder, tmp_path / "workspace")


def test_doctor_says_what_each_compiler_can_do():
    done = run("trimtab", "doctor")
    assert done.returncode == 0
    assert done.stdout.count("the self-test passed") >= 2
    assert "with a workaround" in done.stdout
    assert "not its inlining by call" in done.stdout
    assert "arm-none-eabi-gcc:" in done.stdout


@pytest.mark.parametrize(
    ("last_lines", "cause"),
    [
        ("", "No rule to make target 'lost'"),
        ("lost:\n\t$(error the SDK is not there)\n", "the SDK is not there"),
        ("lost:\n\t@echo 'tool: error: no licence' >&2; false\n", "no licence"),
    ],
)
def test_a_failed_make_is_quoted_by_its_cause(tmp_path, last_lines, cause):
    (tmp_path / "Makefile").write_text(f"all: made lost\nmade:\n\ttrue\n{last_lines}")
    assert cause in first_error(run("sh", "-c", "make 2>&1; echo cc -c later.c", cwd=tmp_path).stdout)
