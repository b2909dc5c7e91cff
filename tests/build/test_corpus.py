import json
import shlex
import shutil

import pytest
from command_line import run
from helpers import Sample, snapshot

from trimtab.build.corpus import Corpus, held_out
from trimtab.build.source import Source
from trimtab.errors import UserError


def identities(corpus):
    return {module.name: module.identity for module in corpus.modules}


def test_both_forms_and_a_byte_order_mark_give_the_same_corpus(sample, tmp_path):
    first = sample.extract(tmp_path / "first")
    for entry in sample.entries:
        entry["command"] = shlex.join(entry.pop("arguments"))
    sample.database.write_text(json.dumps(sample.entries, indent=1), "utf-8-sig", newline="\r\n")
    assert identities(sample.extract(tmp_path / "second")) == identities(first)
    assert list(identities(first)) == ["left/part.cc", "right/part.cc", "emit.cc", "main.cc"]


def test_build_tree_is_not_touched(sample, tmp_path):
    side_files = ["-MD", "-MF", "x.d", "-Wp,-MMD,y.d", "-save-temps", "-MJ", "x.json", "-g", "-gsplit-dwarf"]
    sample.add("more.cc", "int more() { return 1; }", *side_files, "--serialize-diagnostics", "x.dia")
    before = snapshot(sample.folder)
    assert len(sample.extract(tmp_path / "corpus").usable) == 5
    assert snapshot(sample.folder) == before


def test_corpus_beside_the_database_harms_nothing_and_hides_nothing(sample, tmp_path):
    sample.write("modules/mine.c", "")
    sample.extract(sample.folder).save()
    sample.add("more.cc", "int more() { return 1; }")
    assert (sample.folder / "modules/mine.c").exists()
    assert len(Source(sample.folder)) == 5


def test_only_changed_modules_are_extracted_again(sample, tmp_path):
    first = sample.extract(tmp_path / "corpus")
    first.save()
    written = {m.name: (first.folder / m.file).stat().st_ino for m in first.modules}
    sample.write("emit.cc", "int emit(int x) { return x; }")
    sample.entries[0]["arguments"].insert(1, "-fPIC")
    sample.save()
    second = sample.extract(tmp_path / "corpus")
    same = {m.name for m in second.modules if (second.folder / m.file).stat().st_ino == written[m.name]}
    assert same == {"right/part.cc", "main.cc"} == dict(identities(first).items() & identities(second).items()).keys()


def test_header_and_compiler_are_part_of_a_module(sample, tmp_path):
    first = sample.extract(tmp_path / "corpus")
    first.save()
    other = Sample(sample.folder, "clang++-19").extract(tmp_path / "corpus")
    assert not {m.key for m in first.modules} & {m.key for m in other.modules}
    sample.save()
    header = sample.folder / "include/sample.h"
    header.write_text(header.read_text().replace("2 * x", "3 * x"))
    assert identities(sample.extract(tmp_path / "corpus"))["main.cc"] != identities(first)["main.cc"]


def test_unusable_modules_are_skipped_with_reasons(sample, tmp_path):
    sample.add("broken.cc", '#include "generated.h"')
    sample.add("start.s", "nop\n")
    sample.add("fast.cc", "int fast() { return 1; }", "-O2")
    done = run("trimtab", "extract", sample.folder, "--out", tmp_path / "corpus", "--json")
    printed = json.loads(done.stdout)
    reasons = {skipped["module"]: skipped["reason"] for skipped in printed["skipped"]}
    assert printed["modules"] == 4
    assert "'generated.h' file not found" in reasons["broken.cc"]
    assert "not a C or C++ file" in reasons["start.s"]
    assert "-O2" in reasons["fast.cc"]


def test_extracted_corpus_needs_no_sources(sample, tmp_path):
    corpus = sample.extract(tmp_path / "corpus")
    corpus.save()
    shutil.rmtree(sample.folder)
    assert Source(corpus.folder).extract(tmp_path / "copy", jobs=1, time_limit=60).modules == corpus.modules


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"format": 99}, "format 99"),
        ({"format": 1, "modules": [{"name": "a", "source": "a", "flags": [], "content": "../../x"}]}, "damaged"),
    ],
)
def test_foreign_corpus_is_refused(tmp_path, stored, message):
    (tmp_path / "corpus.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match=message):
        Corpus.load(tmp_path)


def test_held_out_modules_stay_held_out_as_the_project_grows():
    modules = [f"{number}.c" for number in range(500)]
    assert 70 < len(held_out(modules)) < 130
    assert held_out(modules[:100]) == held_out(modules) & set(modules[:100])
    assert not any(held_out([module]) for module in modules)
