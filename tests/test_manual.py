"""The manual is short, its links lead somewhere, its reference is whole, and its commands work."""

import os
import re
import shutil
import signal
import subprocess

import pytest
import typer
from helpers import ROOT, eventually, free_port
from markdown_it import MarkdownIt
from scenarios import size_of

from trimtab.cli.main import app
from trimtab.cli.private import CLIENT_PASSWORD
from trimtab.report.build_models import BuildReport
from trimtab.report.models import FlagsReport
from trimtab.report.program_models import ProgramSizes, StackDetails
from trimtab.runtime.process import tethered
from trimtab.settings.choices import Group, Problem, SearchName, UnsafeGroup

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
REFERENCE = (DOCS / "reference.md").read_text()
MAKEFILE = """
CXXFLAGS = -Os -std=c++17
wordcount: $(patsubst %.cc,%.o,$(wildcard *.cc))
\t$(CXX) $^ -o $@
test: wordcount
\t./wordcount 'to be or not to be' | grep -q be
clean:
\trm -f *.o wordcount
"""


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def commands(command=None, path="trimtab"):
    command = command or typer.main.get_command(app)
    inner = getattr(command, "commands", {})
    return [one for name in inner for one in commands(inner[name], f"{path} {name}")] or [(path, command)]


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in PAGES) < 14_000


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    parts = (part for token in tokens(page) for part in token.children or ())
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_reference_names_every_command_and_option():
    usage = subprocess.run(["trimtab-size", "--help"], capture_output=True, text=True, check=True).stdout
    wanted = set(re.findall(r"--[a-z-]+", usage))
    for path, command in commands():
        wanted |= {path, *(word for parameter in command.params for word in parameter.opts if word.startswith("-"))}
    assert [name for name in sorted(wanted) if not re.search(rf"(?<![\w-]){name}(?![\w-])", REFERENCE)] == []


def test_the_manual_names_every_choice_and_key_of_the_report():
    manual = "".join(page.read_text() for page in PAGES)
    choices = [*Group, *UnsafeGroup, *Problem, *SearchName]
    assert [choice for choice in choices if not re.search(rf"[` ]{choice}`", manual)] == []
    keys = (key for model in (BuildReport, FlagsReport, ProgramSizes, StackDetails) for key in model.model_fields)
    assert [key for key in keys if f"`{key}`" not in REFERENCE] == []


class Reader:
    """Types a page's commands into a shell, in a home folder of its own. Only the port is another."""

    def __init__(self, home):
        self.home, self.port = home, str(free_port())
        identity = {f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
        own = {"HOME": str(home), "PREFECT_HOME": str(home / ".prefect"), CLIENT_PASSWORD: ""}
        self.environment = os.environ | identity | own

    def blocks(self, name):
        return [token.content.replace("4200", self.port) for token in tokens(DOCS / name) if token.info == "sh"]

    def types(self, *blocks, folder=ROOT):
        script = "".join(blocks)
        done = subprocess.run(["sh", "-ec", script], cwd=folder, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def report(self, workspace):
        return BuildReport.model_validate_json((self.home / workspace / "report.json").read_bytes())


@pytest.mark.long
def test_a_reader_gets_a_result_with_cmake_and_takes_it_into_ci(tmp_path):
    reader, project = Reader(tmp_path), tmp_path / "wordcount"
    *first_result, keep_fast, explain = reader.blocks("usage.md")
    reader.types(*first_result)
    report = reader.report("size/wordcount")
    assert size_of(project / "build" / "wordcount") == report.optimized_bytes < report.stock_bytes
    assert "main" in reader.types(explain, folder=project)

    export, gate, _with_make, serve, run_now = reader.blocks("ci.md")
    assert f"{report.optimized_bytes:,}" in reader.types(export, gate)
    reader.types(*reader.blocks("reference.md"))
    assert (tmp_path / "size" / "corpus" / "corpus.json").exists()

    log = tmp_path / "serve.log"
    with (
        log.open("w") as stream,
        tethered(["sh", "-c", f"exec {serve}"], cwd=project, env=reader.environment, stderr=stream) as served,
    ):
        assert eventually(lambda: "Ctrl-C" in log.read_text(), 300), log.read_text()
        reader.types(run_now)
        served.send_signal(signal.SIGINT)
        assert served.wait(60) == 0
    assert reader.report("size/wordcount").run != report.run

    reader.types(keep_fast, folder=project)
    assert reader.report("size/wordcount-fast").speed.slowdown <= 25


@pytest.mark.long
def test_a_reader_gets_a_result_with_the_readme_alone(tmp_path):
    reader, project = Reader(tmp_path), shutil.copytree(DOCS / "example", tmp_path / "myapp")
    (project / "Makefile").write_text(MAKEFILE)
    _setup, optimize = reader.blocks("../README.md")
    reader.types(optimize.replace("20m", "90s"), folder=project)
    report = reader.report("size/myapp")
    assert size_of(project / "wordcount") == report.optimized_bytes < report.stock_bytes


@pytest.mark.long
def test_a_reader_gets_an_image_that_fits(tmp_path):
    reader = Reader(tmp_path)
    reader.types(*reader.blocks("firmware.md"))
    report = reader.report("logger/size")
    assert report.fits
    assert size_of(tmp_path / "logger" / "logger.elf") == report.optimized_bytes
