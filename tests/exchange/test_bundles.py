"""Bundles, and the programs that they carry."""

import ast
import json
import re
import shutil
import sys

import pytest
from command_line import ran, run
from helpers import BARE_PYTHONS, FLAGS, ROOT, objects, publish_at_random, snapshot, with_only
from scenarios import files_in, size_of


@pytest.fixture
def bundle(tmp_path, published):
    ran("trimtab", "export", "--workspace", tmp_path / "workspace", "--out", tmp_path / "my bundle")
    return tmp_path / "my bundle"


@pytest.mark.parametrize("python", BARE_PYTHONS, ids=["oldest", "newest"])
def test_it_needs_no_package_and_new_code_then_gets_the_compilers_decisions(sample, published, bundle, python):
    bare = with_only(python)
    assert run("python3", "-c", "import numpy", **bare).returncode == 1
    size, _ = sample.build(bundle / "trimtab-cc", **bare, TRIMTAB_STRICT=1)
    assert objects(sample.folder) == published
    assert json.loads(ran(bundle / "trimtab-size", sample.folder / "program", "--json", **bare))["flash_bytes"] == size
    assert size == size_of(sample.folder / "program")

    sample.write("new.cc", '#include "sample.h"\nint added(int x) { return once<9>(x) + once<8>(x); }')
    sample.write("options", "'-c' \"new.cc\"")
    argv = "clang++-22", *FLAGS, "@options", "-o"
    ran(*argv, "plain", cwd=sample.folder)
    assert ran(bundle / "trimtab-cc", *argv, "ours", cwd=sample.folder, **bare, TRIMTAB_STRICT=1) == ""
    assert (sample.folder / "ours").read_bytes() == (sample.folder / "plain").read_bytes()


def test_all_its_code_is_for_the_oldest_python(bundle):
    paths = sorted((bundle / "launcher").rglob("*.py"))
    names = (".".join(path.relative_to(bundle / "launcher").with_suffix("").parts) for path in paths)
    imports = "".join(f"import {name}\n" for name in names if ".inference." not in name)  # which needs NumPy
    ran(BARE_PYTHONS[0], "-c", imports, cwd=bundle / "launcher")
    trees = (ast.parse(path.read_text(), feature_version=(3, 9)) for path in (ROOT / "trimtab/runtime").rglob("*.py"))
    nodes = [node for tree in trees for node in ast.walk(tree)]
    assert not {"strict", "slots", "kw_only"} & {node.arg for node in nodes if isinstance(node, ast.keyword)}
    assert not {"pairwise", "bit_count"} & {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def test_it_uses_its_own_result_through_a_link_and_through_ccache(sample, tmp_path, published, bundle):
    later = list(publish_at_random(sample.database, tmp_path / "workspace", seed=9).values())
    (tmp_path / "trimtab-cc").symlink_to(bundle / "trimtab-cc")
    for launcher in ([tmp_path / "trimtab-cc"], [bundle / "trimtab-cc", "ccache"]):
        sample.build(*launcher, CCACHE_DIR=tmp_path / "cache")
        assert objects(sample.folder) == published != later


def test_an_export_repeats_its_bytes_and_writes_only_what_changed(sample, tmp_path, bundle):
    def export_and_list_the_written(out=bundle):
        before = {path: path.stat().st_ino for path in out.rglob("*")}
        ran("trimtab", "export", "--workspace", tmp_path / "workspace", "--out", out)
        return {path.name for path in out.rglob("*") if path.stat().st_ino != before.get(path)}

    export_and_list_the_written(tmp_path / "second")
    assert files_in(tmp_path / "second") == files_in(bundle)
    assert export_and_list_the_written() == set()
    sample.add("new.cc", "int added() { return 1; }")
    publish_at_random(sample.database, tmp_path / "workspace")
    written = export_and_list_the_written()
    assert (len(written), "manifest.json" in written) == (2, True)


def test_the_manuals_ci_job_passes_a_small_change_and_fails_a_large_one(sample, bundle):
    _, job, with_make, *_ = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "ci.md").read_text(), re.DOTALL)
    job = re.sub(r"(?s)cmake -B.*cmake --build[^\n]*\n", with_make.replace("clang-22", "clang++-22"), job)
    job = job.replace("build/wordcount", "myapp")
    shutil.copytree(bundle, sample.folder / "size-bundle")
    compiles = "".join(f"\t$(CC) {' '.join(entry['arguments'][1:])}\n" for entry in sample.entries)
    sample.write("Makefile", f"myapp:\n{compiles}\t$(CC) *.o -o $@\n")
    sample.write(".gitignore", "build*/\n*.json\n*.npz\n")  # each also matches a part of the bundle
    folder = sample.folder.rename(sample.folder.with_name("checkout"))
    ran("sh", "-c", "git init -q && git add . && git -c user.name=t -c user.email=t commit -qm base", cwd=folder)
    for table_bytes, status in ((100, 0), (2000, 1)):
        (folder / "emit.cc").write_text(f"char table[{table_bytes}] = {{1}}; int emit(int x) {{ return table[x]; }}")
        done = run("sh", "-c", job, cwd=folder, BASE="HEAD", **with_only(BARE_PYTHONS[0]))
        assert (done.returncode, "| emit(int) |" in done.stdout) == (status, True), done.stderr
    left_out = ran("git", "status", "--short", "--ignored", "size-bundle", cwd=folder).splitlines()
    assert [line for line in left_out if not (line.startswith("!!") and "__pycache__" in line)] == []


def test_a_bundle_that_lacks_a_file_says_so(sample, published, bundle):
    (bundle / "launcher" / "trimtab" / "runtime" / "inference" / "policy.py").unlink()
    sample.write("new.cc", '#include "sample.h"\nint added(int x) { return once<9>(x) + once<8>(x); }')
    argv = bundle / "trimtab-cc", "clang++-22", *FLAGS, "-c", "new.cc"
    assert "export and commit it again" in ran(*argv, cwd=sample.folder, TRIMTAB_PYTHON=sys.executable)


def test_bundle_holds_no_code_or_path_and_gives_the_same_objects(sample, tmp_path, published):
    workspace, bundle = tmp_path / "workspace", tmp_path / "my bundle"
    sample.add("part.cc", '#include "sample.h"\nint top(int x) { return once<7>(x) + once<8>(x) + shared(x); }')
    sample.add("gone.cc", "int gone() { return 1; }", f"-fdebug-prefix-map={tmp_path}=.")
    for seed in (5, 6):
        expected = list(publish_at_random(sample.database, workspace, seed).values())
        ran("trimtab", "export", "--workspace", workspace, "--out", bundle)
        held = b"".join(filter(None, snapshot(bundle).values()))
        assert not any(part in held for part in (tmp_path.name.encode(), b"BC\xc0\xde", b"\x7fELF", b"emit("))
        assert (b"gone.cc" in held) == (seed == 5)
        sample.entries[5:] = []
        sample.save()
    shutil.rmtree(workspace)
    sample.folder = sample.folder.rename(tmp_path / "checkout in CI")
    sample.build("trimtab-cc", TRIMTAB_WORKSPACE=bundle)
    assert objects(sample.folder) == expected
    other = "clang++-19", *sample.entries[0]["arguments"][1:]
    assert "another compiler" in ran("trimtab-cc", *other, cwd=sample.folder, TRIMTAB_WORKSPACE=bundle)


def test_bundle_tells_a_path_from_one_that_it_ends(sample, tmp_path):
    sample.entries = []
    sample.add("util/a.cc", '#include "sample.h"\nint outer(int x) { return once<1>(x) + once<2>(x); }')
    sample.add("util/util/a.cc", "int inner;")
    publish_at_random(sample.database, tmp_path / "workspace")
    ran("trimtab", "export", "--workspace", tmp_path / "workspace", "--out", tmp_path / "bundle")
    (path,) = (tmp_path / "bundle").glob("trajectories/*")
    assert [entry["source"] for entry in json.loads(path.read_text())] == [
        "my project/util/a.cc",
        "my project/util/util/a.cc",
    ]


def test_export_leaves_other_folders_alone(sample, tmp_path, published):
    before = snapshot(sample.folder)
    for form in ("trimtab", "mlgo"):
        done = run("trimtab", "export", "--workspace", tmp_path / "workspace", "--out", sample.folder, "--format", form)
        assert (done.returncode, "is not empty" in done.stderr) == (2, True)
    assert snapshot(sample.folder) == before
