"""Train the shipped policy from scratch, on projects that the size benchmark does not use."""

import argparse
import dataclasses
import shutil

from benchmarks.common import WORK, trimtab
from trimtab.build.projects import Project
from trimtab.build.survey import usable_clang
from trimtab.runtime.inference import PRETRAINED_POLICY

_OPENCC = Project(
    "OpenCC",
    "opencc",
    "1.1.9",
    "8ad72283732951303390fae33a1ceda98ac9b03368a8f2912edc934d74077e4a",
    ("src/*.cpp", "deps/marisa-0.2.6/lib/**/*.cc", "!src/*Test.cpp", "!src/py_*"),
    tuple(
        f"-I{folder}"
        for folder in (
            "deps/marisa-0.2.6/include",
            "deps/marisa-0.2.6/lib",
            "deps/rapidjson-1.1.0",
            "deps/darts-clone-0.32",
        )
    ),
)
_CMARK = "third_party/cmark"

PROJECTS = (
    Project(
        "LevelDB",
        "leveldb",
        "0.201",
        "1cffe776842917e09f073bd6ea5856c64136aebddbe51bd17ea29913472fecbf",
        ("leveldb/*/*.cc", "!leveldb/*/*test*", "!leveldb/db/db_bench.cc", "!leveldb/db/leveldbutil.cc"),
        ("-Ileveldb", "-Ileveldb/include", "-DLEVELDB_PLATFORM_POSIX", "-DOS_LINUX"),
    ),
    _OPENCC,
    Project(
        "Jsonnet",
        "jsonnet",
        "0.20.0",
        "7e770c7bf3a366b97b650a39430450f77612e74406731eb75c5bd59f3f104d4f",
        ("core/*.cpp", "!core/*_test.cpp", "!core/vm.cpp"),
        ("-Iinclude", "-Ithird_party/md5", "-Ithird_party/json"),
    ),
    Project(
        "KenLM",
        "kenlm",
        "0.2.0",
        "c2dc1dc09d3c150e6a1777ef0fd5cac3688e1dc1cc13e41472d0284e5e88ac7f",
        ("lm/*.cc", "util/*.cc", "util/double-conversion/*.cc", "!*/*_test.cc", "!*/*_main.cc"),
        ("-I.", "-DKENLM_MAX_ORDER=6"),
    ),
    dataclasses.replace(
        _OPENCC,
        name="GoogleTest",
        sources=("deps/googletest-1.15.0/google*/src/*.cc", "!deps/**/*-all.cc", "!deps/**/*_main.cc"),
        flags=tuple(
            f"-Ideps/googletest-1.15.0/google{part}{sub}" for part in ("test", "mock") for sub in ("", "/include")
        ),
    ),
    dataclasses.replace(
        _OPENCC,
        name="Benchmark",
        sources=("deps/google-benchmark/src/*.cc", "!deps/**/*_main.cc"),
        flags=("-Ideps/google-benchmark/include", "-DHAVE_STD_REGEX", '-DBENCHMARK_VERSION="0"'),
    ),
    Project(
        "cmark-gfm",
        "cmarkgfm",
        "2024.1.14",
        "a208c1726e12ba385125cef2c6d375c41c5dea4cc2673a77af712b1dbf074e90",
        (f"{_CMARK}/src/*.c", f"{_CMARK}/extensions/*.c", "!**/main.c", "!**/*scanners.c", "!**/utf8.c"),
        (f"-I{_CMARK}/src", f"-I{_CMARK}/extensions", "-Igenerated/unix"),
    ),
    Project(
        "Brotli",
        "brotli",
        "1.1.0",
        "81de08ac11bcb85841e440c13611c00b67d3bf82698314928d0b676362546724",
        ("c/dec/*.c", "c/enc/*.c", "!c/enc/backward_references*.c", "!c/enc/dictionary_hash.c"),
        ("-Ic/include",),
    ),
    Project(
        "CRFsuite",
        "python-crfsuite",
        "0.9.11",
        "6eff965ca70567396d822c9a35ea74b0f7edb27d9471524997bdabe7a6da5f5a",
        ("crfsuite/lib/*/src/*.c", "liblbfgs/lib/*.c", "!**/main.c"),
        ("-Icrfsuite/include", "-Icrfsuite/lib/cqdb/include", "-Iliblbfgs/include"),
    ),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="15m")
    budget, clang, workspace = parser.parse_args().budget, usable_clang(), WORK / "pretrain"
    shutil.rmtree(workspace, ignore_errors=True)
    sources = [project.write_database(WORK / "training" / project.name, clang) for project in PROJECTS]
    trimtab("train", *sources, "--workspace", workspace, "--budget", budget, "--start", "scratch")
    shutil.copy(workspace / "training" / "latest.npz", PRETRAINED_POLICY)


if __name__ == "__main__":
    main()
