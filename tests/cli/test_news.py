"""What a run says first, for each thing that can become of the published result."""

import re

import pytest
from command_line import trimtab
from markdown_it import MarkdownIt
from nights import BUILD, CHECK, MAKEFILE, NOT_TRIED, SOURCE, Nights

from trimtab.errors import UserError
from trimtab.pipeline.host import Host
from trimtab.pipeline.optimize import optimize
from trimtab.pipeline.services import Runner
from trimtab.report.build_models import BuildReport
from trimtab.report.sections import ReportSection
from trimtab.settings.optimize import OptimizeSettings


def page_of(nights):
    return (nights.workspace / "report.html").read_text()


def test_each_night_leads_with_what_it_changed(tmp_path):
    nights = Nights(tmp_path)

    def night(*options):
        done = trimtab("optimize", *nights.options, "--json", *options, cwd=nights.folder)
        return BuildReport.model_validate_json(done.stdout)

    first = night()
    saved = first.baseline_bytes - first.optimized_bytes
    standing = f"Result {first.result} is in force, and saves {saved:,} bytes in all"
    assert first.verdict().startswith(f"This run saved {saved:,} bytes. {standing}")

    unchecked = night("--check", "")
    assert re.match(f"Nothing new.*{standing}.*This run had no check.*Give --check", unchecked.verdict())
    assert "Rebuild" not in unchecked.verdict()

    smaller = first.model_copy(update={"previous_bytes": first.optimized_bytes + 10})
    assert smaller.news() == ("10 bytes more", "This run saved 10 bytes more.")
    assert "after revising" in smaller.model_copy(update={"revised": True}).news().sentence
    revised = unchecked.model_copy(update={"result": first.result + 1})
    assert re.match(f"This run found no gain, but revised result {first.result} .*export again", revised.verdict())

    denied = night("--deny", "sections")
    assert re.match(f"Result {first.result} is dropped, as it uses sections.*bundle", denied.verdict())
    assert denied.wear is None

    assert trimtab("rollback", "--workspace", nights.workspace, "--to", str(first.result)).returncode == 0
    assert re.search(f"rolled back.*Result {first.result} is in force", page_of(nights), re.DOTALL)


def test_a_night_that_fails_late_says_what_it_did_to_the_result(tmp_path):
    nights = Nights(tmp_path)
    commands = {"build": BUILD, "check": CHECK, "directory": str(nights.folder), "workspace": str(nights.workspace)}
    settings = OptimizeSettings.of(**commands, rounds=1, deny=NOT_TRIED)

    def failing_at(failing_stage):
        class Failing(Runner):
            def stage(self, name, *arguments):
                if name == failing_stage:
                    raise UserError("The disk is full.")
                return super().stage(name, *arguments)

        with pytest.raises(UserError):
            optimize(settings, Host(runner=Failing()))
        return page_of(nights)

    published = r"disk is full.*this run published result (\d).*Result \1 is in force"
    assert re.search(published, failing_at("restore the tree"), re.DOTALL)
    nights.tighten_the_check()
    assert re.search(r"Do not ship with result (\d).*Result \1 is in force", failing_at("resume"), re.DOTALL)
    assert re.search(r"Do not ship with result.*Before it failed", failing_at("restore the tree"), re.DOTALL)


def test_a_night_whose_flags_fail_without_the_launcher_says_so(tmp_path):
    """The object that loses -fPIE is also linked into a test, which keeps -pie."""
    nights = Nights(tmp_path)
    (nights.folder / "main.c").write_text(SOURCE + 'const char *words[40] = {[0 ... 39] = "a"};')
    (nights.folder / "Makefile").write_text(MAKEFILE + "\t$(CC) main.o -o not-shipped\n")
    options = [word for word in nights.options if word != "--deny=pie"] + ["--program", "program", "--json"]
    trimtab("optimize", *options, cwd=nights.folder)
    report = BuildReport.model_validate_json(trimtab("optimize", *options, "--allow=pie", cwd=nights.folder).stdout)
    assert report.plain_flags.bytes == report.baseline_bytes
    assert re.match("This run saved .* more.*its flags.mk is empty", report.verdict())


@pytest.mark.parametrize("line", ["- 1", "+ a", "---", "1. a", "12) a", "    3 | #error", "-3.5% or 1.5 less"])
def test_a_line_of_a_compilers_error_stays_a_paragraph(line):
    shown = ReportSection("Result", [line]).markdown()
    assert MarkdownIt().render(shown) == f"<h3>Result</h3>\n<p>{line.strip()}</p>\n"
