"""A run with --build, from night to night."""

import json
import re
import shutil

import pytest
from command_line import ran, run, trimtab
from helpers import BARE_PYTHONS, with_only
from scenarios import files_in, size_of
from whole_builds import CXX, PRICED, SAME_OUTPUT, Whole, options_of

from trimtab.pipeline.whole_build.summary import too_short_to_search
from trimtab.report.build_models import BuildReport
from trimtab.report.models import Round
from trimtab.report.summary import summary_sections

STOCK = "-Oz -ffunction-sections -fdata-sections"
STOCK_LINK = "-fuse-ld=lld -Wl,--gc-sections,--icf=safe,-O2"


@pytest.fixture(scope="module")
def first_night(tmp_path_factory, server):
    project = Whole(tmp_path_factory.mktemp("whole"), server=server)
    project.denied = ()
    return project, project.night("--rounds", "2")


@pytest.fixture
def project(first_night, tmp_path):
    """The first night's, moved with its workspace."""
    moved = Whole(tmp_path)
    shutil.copytree(first_night[0].workspace, moved.workspace, symlinks=True)
    moved.denied = PRICED
    return moved


@pytest.fixture
def report(first_night):
    return first_night[1]


def test_it_beats_the_stock_best_and_the_build_gives_those_bytes(project, report):
    def stock(lto):
        return project.build(command=f"make -B CXX=clang++-22 FLAGS='{STOCK} {lto}' LINK='{STOCK_LINK}'")

    assert report["baseline_bytes"] == project.build(command="make -B CXX=clang++-22")
    assert report["stock_bytes"] == min(map(stock, ("-flto", "-flto=thin", "")))
    assert report["optimized_bytes"] < report["options_bytes"] <= report["stock_bytes"] < report["baseline_bytes"]
    assert (report["outcome"], report["check"], report["notes"]) == ("published", "passed", [])
    project.assert_gives(report)
    (program,) = report["programs"]
    assert program["file_bytes"]["optimized"] == (project.folder / "program").stat().st_size
    assert program["ram_bytes"]["optimized"] > 0
    lto = project.published_links()["program"]["lto"]
    assert lto["sites"]
    assert any(lto["generation"].values())


def test_the_build_gives_what_the_last_trial_measured(report):
    assert report["optimized_bytes"] == report["rounds"][-1]["estimated_bytes"]


@pytest.mark.long
def test_the_menu_gives_what_allow_then_saves(project, report):
    menu = {item["allow"]: item for item in report["menu"]}
    assert set(PRICED) == menu.keys()
    assert all(item["gives_up"] for item in menu.values())
    project.denied = set(PRICED) - {"pie"}
    allowed = project.night("--allow", "pie")
    assert allowed["options_bytes"] == report["options_bytes"] - menu["pie"]["saved_bytes"] < report["options_bytes"]
    assert "no-pie" in options_of(allowed)
    project.assert_gives(allowed)


def test_a_run_leaves_the_tree_plain(first_night):
    project, report = first_night
    assert size_of(project.folder / "program") == report["baseline_bytes"]
    assert project.build(command="touch main.cc && make CXX=clang++-22") == report["baseline_bytes"]


def test_an_edit_costs_only_the_decisions_near_it(project, report):
    source = project.folder / "main.cc"
    source.write_text(source.read_text().replace("char **) {", 'char **) { if (n > 5) printf("many");'))
    edited = project.build()
    flags = f"{STOCK} -flto" + " -fno-omit-frame-pointer -momit-leaf-frame-pointer" * (
        "frame-pointer" in options_of(report)
    )
    flags += " -fno-sized-deallocation" * ("unsized-delete" in options_of(report))
    unadvised = project.build(command=f"make -B CXX=clang++-22 FLAGS='{flags}' LINK='{STOCK_LINK}'")
    assert unadvised - edited > 0.8 * (report["options_bytes"] - report["optimized_bytes"])


def test_calls_that_an_edit_adds_are_decided_as_the_run_decided_their_like(project, report, tmp_path):
    for source in project.folder.glob("*.cc"):  # each instance of the template is now a new function
        source.write_text(re.sub(r"(work<\w+, )", r"\g<1>1", source.read_text()))
    ran("trimtab", "export", "--workspace", project.workspace, "--out", bundle := tmp_path / "bundle")
    with_precedents = project.build()
    for path in bundle.glob("commands/*.json"):
        rules = json.loads(path.read_text())
        for lto in filter(None, (rule["lto"] for rule in rules)):
            assert lto.pop("precedents") and lto.pop("has_policy")
        path.write_text(json.dumps(rules))
    assert with_precedents < project.build(result=bundle)


@pytest.mark.long
def test_the_next_run_says_what_an_edit_wore_off(project, report):
    assert report["wear"] is None
    project.write("main.cc", "int main() {}")
    project.denied = ()
    ran("trimtab", "export", "--workspace", project.workspace, "--out", project.folder / "bundle")
    (project.folder / "bundle" / "launcher" / "trimtab" / "runtime" / "launcher.py").unlink()  # the run's own is used
    project.command = "make -B CXX='bundle/trimtab-cc clang++-22'"
    wear = project.night("--problem", "inlining")["wear"]
    assert wear["last_run_bytes"] == report["stock_bytes"] - report["optimized_bytes"]
    assert wear["today_bytes"] < wear["last_run_bytes"] / 2


def test_a_bundle_and_ccache_give_the_same_bytes(project, report, tmp_path):
    ran("trimtab", "export", "--workspace", project.workspace, "--out", tmp_path / "bundle")
    assert not any(str(tmp_path.parent).encode() in content for content in files_in(tmp_path / "bundle").values())
    assert project.build(result=tmp_path / "bundle") == report["optimized_bytes"]
    cache = {"CCACHE_DIR": tmp_path / "ccache"}
    assert project.build(command="make -B CXX='ccache clang++-22'", **cache) == report["baseline_bytes"]
    for _ in range(2):
        assert project.build(command="make -B CXX='trimtab-cc ccache clang++-22'", **cache) == report["optimized_bytes"]
    ran("ccache", "--zero-stats", **cache)
    assert project.build(command="make -B CXX='trimtab-cc ccache clang++-22'", **cache) == report["optimized_bytes"]
    counts = ran("ccache", "--print-stats", **cache).splitlines()
    assert {"direct_cache_hit\t2", "cache_miss\t0"} <= set(counts)  # the variants are made only once


@pytest.mark.parametrize("python", BARE_PYTHONS, ids=["oldest", "newest"])
def test_a_bundle_gives_the_reported_bytes_with_nothing_installed(project, report, tmp_path, python):
    ran("trimtab", "export", "--workspace", project.workspace, "--out", tmp_path / "bundle")
    launcher, log = tmp_path / "bundle" / "trimtab-cc", tmp_path / "log"
    options = {"cwd": project.folder, "TRIMTAB_STRICT": 1, "TRIMTAB_LOG": log, **with_only(python)}
    ran("make", "-B", f"CXX={launcher} clang++-22", **options)
    assert size_of(project.folder / "program") == report["optimized_bytes"]
    assert [json.loads(line)["outcome"] for line in log.read_text().splitlines()] == ["replayed"] * 3
    causes = {"FLAGS=-Os": "the command has -Os", f"CXX={launcher} clang++-19": r"version 19\..* needs .*version 22\."}
    for variable, cause in causes.items():
        done = run("make", "-B", f"CXX={launcher} clang++-22", variable, **options)
        assert (done.returncode, bool(re.search(cause, done.stderr))) == (2, True)


def test_stats_tell_when_compiles_or_links_go_around_the_launcher(project, report, tmp_path):
    log = tmp_path / "log"
    project.build(TRIMTAB_LOG=log)
    *compiles, link = log.read_text().splitlines(keepends=True)
    for lines, complaint in (([*compiles, link], ""), (compiles, "has no link"), ([link], "has no compile")):
        log.write_text("".join(lines))
        for is_strict in (0, 1):
            done = run("trimtab-cc", "--stats", log, TRIMTAB_WORKSPACE=project.workspace, TRIMTAB_STRICT=is_strict)
            assert done.returncode == 2 * is_strict * bool(complaint)
            assert complaint in done.stderr if complaint else not done.stderr


def test_a_budget_that_leaves_no_search_is_named_with_one_that_would():
    stock, search = (Round(stage=stage, seconds=1, compiles=0, saved_bytes=0) for stage in ("stock", "search"))
    assert "--budget 12m" in too_short_to_search([stock], build_seconds=36, budget_seconds=180)
    assert too_short_to_search([stock, search], build_seconds=36, budget_seconds=180) is None
    assert too_short_to_search([stock], build_seconds=36, budget_seconds=720) is None


def test_the_summary_accounts_for_every_byte_and_names_functions(first_night):
    report = BuildReport.model_validate(first_night[1])
    sections = {section.title: section for section in summary_sections(report)}
    earned = {what: int(saved.replace(",", "")) for what, saved in sections["What earned the bytes"].rows}
    assert sum(earned.values()) == report.baseline_bytes - report.optimized_bytes
    assert earned["The usual size flags"] == report.baseline_bytes - report.stock_bytes
    assert any("<" in name for name, *_ in sections["The functions that changed most"].rows)


def test_a_debug_build_is_left_alone(project):
    debug = "make -B FLAGS='-O0 -g'"
    assert project.build(command=debug) == project.build(command=f"{debug} CXX=clang++-22")


@pytest.mark.long
def test_without_a_check_lto_is_only_offered_and_nothing_is_lost(project, report):
    project.check = None
    again = project.night()
    assert (again["optimized_bytes"], again["outcome"]) == (report["optimized_bytes"], "kept")
    project.assert_gives(again)
    assert "no --check" in {item["allow"]: item["gives_up"] for item in again["menu"]}["lto"]


@pytest.mark.long
def test_deny_drops_lto_and_the_modules_are_advised_instead(project, report):
    denied = project.night("--deny", "lto")
    assert not {"full-lto", "thin-lto"} & options_of(denied)
    assert denied["optimized_bytes"] < denied["options_bytes"]
    assert denied["stock_bytes"] == report["stock_bytes"]
    assert any("--deny" in note and "rollback" in note for note in denied["notes"])
    project.assert_gives(denied)
    ran("trimtab", "rollback", "--workspace", project.workspace)
    assert project.build() == report["optimized_bytes"]


@pytest.mark.long
def test_deny_drops_code_generation_and_keeps_the_inlining(project):
    denied = project.night("--deny", "code-generation")
    assert any("it uses code-generation" in note for note in denied["notes"])
    lto = project.published_links()["program"]["lto"]
    assert (bool(lto["sites"]), any(lto["generation"].values())) == (True, False)


@pytest.mark.long
def test_a_result_that_fails_todays_check_is_withdrawn(project):
    project.check = f"{SAME_OUTPUT} && ! readelf -p .comment program | grep -q LLD"
    report = project.night(status=1)
    assert (report["outcome"], "lld" in options_of(report)) == ("withdrawn", False)
    assert report["optimized_bytes"] < report["baseline_bytes"]
    project.assert_gives(report)


def test_an_outage_is_no_verdict(project, report):
    project.check = "[ ! -e checked ] && touch checked"
    done = project.trimtab()
    assert (done.returncode, "Nothing is held against" in done.stderr) == (2, True)
    assert project.build() == report["optimized_bytes"]


def test_damaged_rules_are_named(project, report):
    for path in (project.workspace / "published" / "current").glob("commands/*"):
        path.write_text("[")
    built = run("make", "-B", cwd=project.folder, TRIMTAB_WORKSPACE=project.workspace)
    assert (built.returncode, "commands/" in built.stderr) == (0, True)
    assert size_of(project.folder / "program") == report["baseline_bytes"]
    assert "trimtab rollback" in project.trimtab().stderr


def test_a_run_on_a_source_does_not_take_its_place(project):
    project.write("compile_commands.json", '[{"directory": ".", "file": "a.cc", "command": "clang++-22 -Oz -c a.cc"}]')
    done = trimtab("optimize", ".", "--workspace", project.workspace, cwd=project.folder)
    assert (done.returncode, "holds a result of --build" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        ("make -B CXX=clang++-22", (), "LINKER_LAUNCHER"),
        (f"{CXX} -c a.cc", (), "saw no link"),
        ("make", (), "must rebuild everything"),
        ("rm -f program && make", (), "did not make main.o"),
        ("make -B && false", (), "On the unchanged build"),
        ("make -B", ("--program", "other"), "It links program"),
        ("make -B", ("--link", "cc {objects} -o {output}"), "takes no --link"),
        ("make -B", ("--allow", "lto", "--deny", "lto"), "both name lto"),
    ],
)
def test_mistakes_are_named(tmp_path, build, options, message):
    done = Whole(tmp_path, build).trimtab(*options)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
