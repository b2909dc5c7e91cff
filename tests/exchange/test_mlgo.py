"""MLGO's corpora, traces, vocabulary, best trajectories and policies, in and out."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from command_line import ran, run, trimtab
from helpers import FLAGS, WORDS, Sample, advised, compiled, in_process, link_and_check, optimize, snapshot

from benchmarks.exported import interpreted
from trimtab.build.mlgo import write_corpus
from trimtab.build.source import Source
from trimtab.build.units import OptimisedUnit
from trimtab.collect.requests import Compile, Optimise
from trimtab.errors import UserError
from trimtab.exchange.buckets import read_buckets
from trimtab.learning.records import read_steps, read_tfrecords
from trimtab.runtime.advisors import Default, Greedy
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy

# isort: split
import tensorflow as tf

EMBED = ["-Xclang", "-fembed-bitcode=all"]


def extract_ir(sample, *options):
    """With LLVM's own tool."""
    corpus = sample.folder.with_name("mlgo corpus")
    ran("extract_ir", "--output_dir", corpus, "--llvm_objcopy_path", "llvm-objcopy-22", *options)
    return corpus


def jobs(sample, corpus, advisor, **options):
    sample.database = corpus
    return sample.requests(corpus.with_name("ours"), advisor, **options)


def replayed(corpus, name):
    """The object that MLGO's own way of compiling a module gives."""
    description = json.loads((corpus / "corpus_description.json").read_text())
    command = description.get("global_command_override") or (corpus / f"{name}.cmd").read_text().split("\0")
    command = [word.replace("=post-merge-pre-opt", "=none") for word in command]
    command = [word for word in command if word and not word.startswith(("-fembed-bitcode", "-fthinlto-index"))]
    if description["has_thinlto"]:
        command += [f"-fthinlto-index={corpus / name}.thinlto.bc", "-mllvm", "-thinlto-assume-merged"]
    ran("clang-22", *command, "-x", "ir", corpus / f"{name}.bc", "-o", "replayed.o", cwd=corpus.parent)
    return (corpus.parent / "replayed.o").read_bytes()


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """A run on a corpus that mlgo-utils extracted, and its export."""
    folder = tmp_path_factory.mktemp("mlgo")
    sample = Sample(folder / "project", flags=[*FLAGS, *EMBED])
    sample.add("words.cc", WORDS)
    options = link_and_check(sample)
    corpus = extract_ir(sample, "--input", sample.database, "--input_type", "json")
    source, sample.folder = sample.folder, corpus
    report = in_process(sample, folder / "workspace", **options).model_dump()
    sample.folder = source
    for entry in sample.entries:
        entry["arguments"] = [word for word in entry["arguments"] if word not in EMBED]
    sample.save()
    assert not trimtab(
        "export", "--workspace", folder / "workspace", "--out", folder / "export", "--format", "mlgo"
    ).returncode
    return sample, report, folder / "export"


def test_result_from_their_corpus_serves_the_launcher(learnt):
    sample, report, _ = learnt
    assert (report["modules"], report["check"]) == (5, "passed")
    assert sample.build()[0] == report["baseline_bytes"] > report["optimized_bytes"]
    assert sample.build("trimtab-cc", TRIMTAB_WORKSPACE=report["workspace"])[0] == report["optimized_bytes"]


def test_their_corpus_is_not_overwritten(learnt):
    done = run("trimtab", "extract", learnt[0].folder, "--format", "mlgo", "--out", learnt[2].with_name("mlgo corpus"))
    assert (done.returncode, "did not write" in done.stderr) == (2, True)


def test_export_leaves_their_folder_alone(learnt, tmp_path):
    shutil.copytree(learnt[2].with_name("mlgo corpus"), tmp_path / "corpus")
    before = snapshot(tmp_path)
    done = run("trimtab", "export", "--workspace", learnt[1]["workspace"], "--out", tmp_path, "--format", "mlgo")
    assert (done.returncode, "not an earlier export" in done.stderr, snapshot(tmp_path)) == (2, True, before)


def test_tflite_model_decides_as_its_twin_does(learnt, tmp_path):
    sample, _, export = learnt
    interpreter = tf.lite.Interpreter(str(export / "policy/model.tflite"))
    interpreter.allocate_tensors()
    inputs = {
        found["name"].removeprefix("action_").removesuffix(":0"): found for found in interpreter.get_input_details()
    }
    (spec,) = json.loads((export / "policy/output_spec.json").read_text())
    (output,) = interpreter.get_output_details()
    assert output["name"] == "{name}:{port}".format(**spec["tensor_spec"])
    assert (spec["logging_name"], spec["tensor_spec"]["type"], output["dtype"]) == (
        "inlining_decision",
        "int64_t",
        np.int64,
    )

    episodes = [compiled(job).episode for job in sample.requests(tmp_path, Greedy(export / "policy/policy.npz"))]
    supplied = set(episodes[0].features) - {"inlining_default", "module_is_cxx"}
    assert set(inputs) == supplied | {"discount", "reward", "step_type"}
    expected = np.concatenate([episode.actions for episode in episodes]).tolist()
    decided = list(interpreted(export / "policy/model.tflite", episodes))
    assert decided == expected
    assert 20 < sum(expected) < len(expected) - 20
    last = dict(zip(episodes[-1].features, episodes[-1].observations[-1], strict=True))
    given = {name: np.array([last.get(name, 0)], found["dtype"]) for name, found in inputs.items()}
    saved = tf.saved_model.load(str(export / "policy")).signatures["action"]
    assert saved(**{name: tf.constant(value) for name, value in given.items()})["inlining_decision"] == decided[-1:]


def test_traces_and_vocabulary_are_written_as_mlgo_reads_them(learnt):
    *_, export = learnt
    best = json.loads((export / "best_trajectories.json").read_text())
    traces = list(map(read_steps, read_tfrecords([export / "best_trace.tfrecord"])))
    actions = [trace["inlining_decision"].ravel().tolist() for trace in traces]
    assert sorted(actions) == sorted(entry["default"]["action_list"] for entry in best.values())
    assert all(len(set(trace["reward"].ravel())) == 1 for trace in traces)
    assert max(trace["reward"].max() for trace in traces) > 0
    assert all((export / "corpus" / f"{name}.bc").exists() for name in best)
    quantiles = list(map(float, (export / "vocab/callee_users.buckets").read_text().splitlines()))
    assert (len(quantiles), quantiles) == (999, sorted(quantiles))


def test_what_is_exported_comes_back_in(learnt, tmp_path):
    (sample, first, export), workspace = learnt, tmp_path / "workspace"
    files = "--traces", export / "best_trace.tfrecord", "--buckets", export / "vocab"
    assert not trimtab(
        "import", "--workspace", workspace, *files, "--best", export / "best_trajectories.json"
    ).returncode
    policy = Policy.load(workspace / "training/first.npz")
    assert (policy.edges[policy.features.index("callee_users")] == read_buckets(export / "vocab")["callee_users"]).all()
    for steps in map(read_steps, read_tfrecords([export / "best_trace.tfrecord"])):
        chosen = policy.scores(policy.features, np.hstack([steps[name] for name in policy.features])).argmax(1)
        assert (chosen == steps["inlining_decision"].ravel()).mean() > 0.75
    assert "already has a policy" in run("trimtab", "import", "--workspace", workspace, *files).stderr

    report = optimize(sample, workspace, "--link", sample.link, "--agent", "bc")
    assert "Imported trajectories" in report["progress"]
    assert report["rounds"][0]["estimated_bytes"] <= first["rounds"][-1]["estimated_bytes"]


def test_corpus_that_we_write_compiles_their_way_and_ours(sample, tmp_path):
    sample.add("in c.c", "static int f(int x) { return x * x; }\nint g(int x) { return f(x) + f(-x); }", "-x", "c")
    sample.build()
    plain, corpus = [path.read_bytes() for path in sorted(sample.folder.glob("*.o"))], tmp_path / "for mlgo"
    ran("trimtab", "extract", sample.folder, "--out", corpus, "--format", "mlgo")
    read = jobs(sample, corpus, Default())
    assert [replayed(corpus, job.unit.name) for job in read] == plain
    assert [compiled(job).object_code for job in read] == plain
    assert [job.unit.is_cxx for job in read] == [True] * 4 + [False]


def test_tuned_flags_go_into_the_corpus_that_we_write(sample, tmp_path):
    flags = ["-mllvm", "-inline-threshold=100"]
    write_corpus(sample.extract(tmp_path / "ours"), tmp_path / "theirs", 2, flags)
    sample.build()
    plain = (sample.folder / "0.o").read_bytes()
    ran(*sample.entries[0]["arguments"], *flags, cwd=sample.folder)
    assert replayed(tmp_path / "theirs", "left/part.cc") == (sample.folder / "0.o").read_bytes() != plain


def test_build_with_an_outside_assembler_gives_commands_that_write_objects(tmp_path):
    sample = Sample(tmp_path / "project", flags=[*FLAGS, "-fno-integrated-as"])
    write_corpus(sample.extract(tmp_path / "ours"), tmp_path / "theirs", 2)
    assert replayed(tmp_path / "theirs", "emit.cc").startswith(b"\x7fELF")


def test_empty_override_gives_way_to_the_modules_own_commands(sample, tmp_path):
    write_corpus(sample.extract(tmp_path / "ours"), tmp_path / "theirs", 2)
    described = tmp_path / "theirs" / "corpus_description.json"
    described.write_text(json.dumps(json.loads(described.read_text()) | {"global_command_override": []}))
    assert len(Source(described)) == 4
    (tmp_path / "theirs" / "left" / "part.cc.cmd").unlink()
    with pytest.raises(UserError, match="global_command_override"):
        Source(described)


@pytest.mark.parametrize("kind", ["local", "distributed"])
def test_thinlto_corpus(tmp_path, kind):
    sample = Sample(tmp_path / "project", flags=[*FLAGS, "-flto=thin"])
    objects = [entry["arguments"][-1] for entry in sample.entries]
    for entry in sample.entries:
        ran(*entry["arguments"], cwd=sample.folder)
    saving = "--save-temps=import,--thinlto-emit-index-files" if kind == "local" else "--thinlto-index-only"
    ran("clang++-22", "-fuse-ld=lld-22", "-flto=thin", *objects, f"-Wl,{saving}", cwd=sample.folder)
    if kind == "local":
        corpus = extract_ir(sample, "--thinlto_build", kind, "--obj_base_dir", sample.folder)
        with pytest.raises(UserError, match="placeholder"):
            Source(corpus)
        described = corpus / "corpus_description.json"
        command = '"-cc1", "-triple", "x86_64-pc-linux-gnu", "-Oz", "-emit-obj", "-faddrsig"'
        described.write_text(described.read_text().replace('"<UNSPECIFIED>"', command))
    else:
        for entry, name in zip(sample.entries, objects, strict=True):
            backend = f"-fthinlto-index={name}.thinlto.bc", "-mllvm", "-lto-embed-bitcode=post-merge-pre-opt"
            entry["arguments"] = ["clang++-22", "-Oz", *backend, "-c", "-x", "ir", name, "-o", f"native{name}"]
            ran(*entry["arguments"], cwd=sample.folder)
        sample.save()
        corpus = extract_ir(sample, "--input", sample.database, "--input_type", "json", "--thinlto_build", kind)

    read = jobs(sample, corpus, Default(), traced=True)
    default = [compiled(job) for job in read]
    assert [result.object_code for result in default] == [replayed(corpus, job.unit.name) for job in read]
    assert all(job.unit.is_cxx for job in read)
    assert all(name for result in default for name in result.episode.extras.get("callee", ()))
    by_policy = [compiled(advised(job, inlining=Greedy(PRETRAINED_POLICY))) for job in read]
    assert [result.object_code for result in by_policy] != [result.object_code for result in default]

    (tmp_path / "optimised.bc").write_bytes(compiled(Optimise(read[0].unit, read[0].advice)))
    second_half = Compile(OptimisedUnit.of(read[0].unit, tmp_path / "optimised.bc"))
    assert compiled(second_half).graph.loadable == default[0].graph.loadable


@pytest.mark.parametrize("name", ["../secret", "{outside}/secret", "link/secret"])
def test_name_cannot_reach_outside_its_corpus(tmp_path, name):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    (corpus / "link").symlink_to(tmp_path)
    (tmp_path / "secret.bc").touch()
    (corpus / "corpus_description.json").write_text(json.dumps({"modules": [name.format(outside=tmp_path)]}))
    with pytest.raises(UserError, match="outside"):
        Source(corpus)


def test_name_cannot_reach_outside_the_corpus_that_we_write(sample, tmp_path):
    corpus = sample.extract(tmp_path / "ours")
    dataclasses.replace(corpus, modules=(dataclasses.replace(corpus.modules[0], name="../escaped"),)).save()
    done = run("trimtab", "extract", corpus.folder, "--out", tmp_path / "out", "--format", "mlgo")
    assert (done.returncode, "would reach outside" in done.stderr) == (2, True)
    assert not list(tmp_path.glob("escaped*"))


def test_buckets_may_be_constant_and_saved_on_windows(tmp_path):
    (tmp_path / "constant.buckets").write_text("0.0\n" * 1000)
    (tmp_path / "saved.buckets").write_text("1\n 2.5 \n\n4e0\n\n", "utf-8-sig", newline="\r\n")
    edges = read_buckets(tmp_path)
    assert (set(edges["constant"]), set(edges["saved"])) == ({0}, {1, 2.5, 4})


@pytest.mark.parametrize(
    ("text", "cause"), [("1\n2,5", "Line 2 .* '2,5'"), ("2\n1", "ascend"), ("nan", "Line 1"), ("", "empty")]
)
def test_unclear_buckets_are_refused(tmp_path, text, cause):
    (tmp_path / "a.buckets").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_buckets(tmp_path)
