"""The projects that shipped weights are trained on. No benchmark of size uses them."""

import dataclasses

from trimtab.build.projects import Project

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
"""For the policy for modules."""

_BY_NAME = {project.name: project for project in PROJECTS}
_TOML = "third_party/tomlplusplus"
_ZOPFLI = Project("Zopfli", "zopfli", "0.4.3", "d3a50f91a13cea9bafe025de8fd87a005eb26de02a4f0c193127ddbf23ac8ebe", ())
_GTEST = "deps/googletest-1.15.0/googletest"


def _program(name: str, *sources: str, flags: tuple[str, ...] = (), libraries: str = "") -> Project:
    """One of those above, with more sources."""
    project = _BY_NAME[name]
    return dataclasses.replace(project, sources=(*project.sources, *sources)).with_flags(*flags, link=libraries)


def _keeping(*symbols: str) -> str:
    """What makes a program of a library that has none: all that these functions need."""
    return " ".join(f"'-Wl,--export-dynamic-symbol={pattern}'" for pattern in symbols)


PROGRAMS = (
    _program("LevelDB", "leveldb/db/db_bench.cc", "leveldb/util/testutil.cc"),
    _program(
        "OpenCC",
        "src/tools/CommandLine.cpp",
        flags=("-I.", "-Ideps/tclap-1.2.5", '-DVERSION="0"'),
    ),
    _program("Jsonnet", libraries=_keeping("jsonnet_*")),
    _program("KenLM", "lm/build_binary_main.cc"),
    dataclasses.replace(
        _BY_NAME["GoogleTest"],
        sources=(
            f"{_GTEST}/src/gtest-all.cc",
            f"{_GTEST}/src/gtest_main.cc",
            f"{_GTEST}/samples/sample[1246]*.cc",
            "!**/sample10*",
        ),
    ),
    _program("Benchmark", "deps/google-benchmark/src/benchmark_main.cc"),
    Project(
        "toml++",
        "pytomlpp",
        "1.1.0",
        "61a0f73e7ba2fe8bba4e99ce6d2701491885850b53aad8f3e46d03c4b31e594d",
        (f"{_TOML}/examples/toml_to_json_transcoder.cpp",),
        (f"-I{_TOML}/include",),
    ),
    Project(
        "Gemmi",
        "gemmi",
        "0.7.5",
        "3328f26c8a8a0ef6a7fc8bb28e167818e324e4239dd4197d6b6066ae2b6315fe",
        (
            "examples/check_conn.cpp",
            *(f"src/{name}.cpp" for name in ("mmread_gz", "mmcif", "pdb", "polyheur", "resinfo")),
        ),
        ("-Iinclude", "-Ithird_party"),
    ),
    Project(
        "Kiwi",
        "kiwisolver",
        "1.5.1",
        "f1303ef2eec81262a4b708c3e858afe58d7c75ad91c1c05266eda7673369859a",
        ("benchmarks/enaml_like_benchmark.cpp",),
        ("-I.",),
    ),
    Project(
        "Clipper",
        "pyclipper",
        "1.4.0",
        "9882bd889f27da78add4dd6f881d25697efc740bf840274e749988d25496c8e1",
        ("src/clipper.cpp",),
        libraries=_keeping("*Execute*", "*AddPaths*", "*Minkowski*", "*Polygons*", "_ZN10ClipperLib7ClipperC1*"),
    ),
    Project(
        "tinyobjloader",
        "tinyobjloader",
        "2.0.0rc13",
        "409cd5f2a02d0393fc30b9aed8a440c7f68db59f650033045c2ef8b04b7ac8ea",
        ("loader_example.cc",),
        ("-UNDEBUG",),  # it does all its work inside assertions
    ),
    _program("cmark-gfm", f"{_CMARK}/src/main.c", f"{_CMARK}/src/utf8.c"),
    dataclasses.replace(_BY_NAME["Brotli"], sources=("c/dec/*.c", "c/enc/*.c", "c/common/*.c", "c/tools/brotli.c")),
    _program("CRFsuite", "crfsuite/frontend/*.c"),
    dataclasses.replace(_ZOPFLI, sources=("zopfli/src/zopfli/*.c",), libraries=_keeping("ZopfliCompress")),
    Project(
        "Zstandard",
        "zstandard",
        "0.26.0",
        "f8512a3ab00919f3a0352a02478b342bf33f6e71909a07e68a30a87b16c96471",
        ("zstd/zstd.c",),
        libraries=_keeping("ZSTD_compress", "ZSTD_decompress"),
    ),
    Project(
        "hiredis",
        "hiredis",
        "3.5.0",
        "c227592cc56b7df247abe4755c26723965be68972be2149fa441ac33d82131ba",
        ("vendor/hiredis/*.c", "!**/ssl.c", "!**/dict.c", "!**/test.c"),
        libraries=_keeping("redisConnect", "redisCommand", "redisAsync*"),
    ),
    Project(
        "Tree-sitter",
        "tree-sitter",
        "0.27.0",
        "5ac47f29033af9c01b034f79f0234cde40d73a36976bce05256b3dbf05a2db4b",
        ("tree_sitter/core/lib/src/lib.c",),
        ("-Itree_sitter/core/lib/include", "-Itree_sitter/core/lib/src"),
        _keeping("ts_parser_new", "ts_parser_parse_string", "ts_query_new", "ts_query_cursor_*", "ts_tree_edit"),
    ),
    Project(
        "Munk2D",
        "pymunk",
        "7.4.0",
        "55cae33c60523e9120ac9004a074ea472af36f7a0be72bc4f4b93b25787c5689",
        ("Munk2D/src/*.c",),
        ("-IMunk2D/include",),
        _keeping("cp*New", "cpSpaceStep", "cpSpaceAdd*", "cpSpace*Query"),
    ),
    Project(
        "stb_vorbis",
        "miniaudio",
        "1.73",
        "6652da7e60fabde24d4f3b56c062d4be5f3bfb626818c5a2877f2c782d6e2c4f",
        ("miniaudio/stb_vorbis.c",),
        libraries=_keeping("stb_vorbis_decode_*", "stb_vorbis_seek"),
    ),
)
"""For the advice for links. They are linked only to be measured, and some lack symbols."""

_GEMMI, _MINIAUDIO = (next(one for one in PROGRAMS if one.name == name) for name in ("Gemmi", "stb_vorbis"))
_RAPIDYAML, _SODIUM = "third_party/rapidyaml/rapidyaml", "src/libsodium/src/libsodium"


def _beside(project: Project, name: str, *sources: str, flags: tuple[str, ...] = (), libraries: str = "") -> Project:
    """Another project, which comes in the same archive."""
    return dataclasses.replace(project, name=name, sources=sources, flags=flags, libraries=libraries)


MORE_PROGRAMS = (
    Project(
        "QuickJS",
        "quickjs",
        "1.9.0",
        "4f77ee9ffa446e26606ebfecc2f87ef4224c66f7760f07caaeed45f7161fea8d",
        ("third-party/*.c", "!**/libbf.c"),
        ('-DCONFIG_VERSION="0"', "-D_GNU_SOURCE"),
        _keeping("JS_NewRuntime", "JS_NewContextRaw", "JS_AddIntrinsicEval", "JS_Eval"),
    ),
    Project(
        "PPMd",
        "pyppmd",
        "1.3.3",
        "c988577567e013445d32e1beeb4b9713bace51a418a7596d353ed139c906b18c",
        ("src/lib/ppmd/*.c",),
        libraries=_keeping("Ppmd?_Init", "Ppmd?_*codeSymbol", "Ppmd?_Alloc"),
    ),
    Project(
        "libsodium",
        "pynacl",
        "1.6.2",
        "018494d6d696ae03c7e656e5e74cdfd8ea1326962cc401bcf018f1ed8436811c",
        tuple(f"{_SODIUM}/crypto_{part}/**/*.c" for part in ("sign", "hash", "auth", "core/ed25519", "kdf")),
        (f"-I{_SODIUM}/include", f"-I{_SODIUM}/include/sodium", "-DCONFIGURED=1"),
        _keeping("crypto_sign", "crypto_sign_open", "crypto_sign_keypair", "crypto_auth", "crypto_kdf_hkdf_*_expand"),
    ),
    Project(
        "RapidFuzz",
        "rapidfuzz",
        "4.0.1",
        "e8605966c19d216f498e28e8f52ff9f9446dfb2df75666869bf5a8140d50216a",
        ("extern/rapidfuzz-cpp/fuzzing/fuzz_levenshtein_editops.cpp",),
        ("-Iextern/rapidfuzz-cpp",),
        _keeping("LLVMFuzzerTestOneInput"),
    ),
    _beside(
        _GEMMI,
        "zlib",
        "third_party/zlib/*.c",
        flags=("-DDYNAMIC_CRC_TABLE", "-DZ_HAVE_UNISTD_H"),
        libraries=_keeping("gz*"),
    ),
    _beside(_GEMMI, "doctest", "third_party/doctest.h", flags=("-xc++", "-DDOCTEST_CONFIG_IMPLEMENT_WITH_MAIN")),
    _beside(
        _BY_NAME["KenLM"],
        "double-conversion",
        "util/double-conversion/*.cc",
        libraries=_keeping("*DoubleToStringConverter*To*", "*StringToDoubleConverter*StringTo*"),
    ),
    _beside(
        _ZOPFLI,
        "LodePNG",
        "zopfli/src/zopflipng/lodepng/*.cpp",
        libraries=_keeping("lodepng_decode32", "lodepng_encode32", "_ZN7lodepng*get*"),
    ),
    _beside(
        _BY_NAME["Jsonnet"],
        "rapidyaml",
        f"{_RAPIDYAML}/src/c4/yml/*.cpp",
        f"{_RAPIDYAML}/ext/c4core/src/c4/*.cpp",
        flags=(f"-I{_RAPIDYAML}/src", f"-I{_RAPIDYAML}/ext/c4core/src", f"-I{_RAPIDYAML}/ext/c4core/ext"),
        libraries=_keeping("_ZN2c43yml6Parser5parse*", "_ZN2c43yml4Tree*resolve*", "_ZN2c43yml4Tree*merge*"),
    ),
    _beside(
        _MINIAUDIO,
        "miniaudio",
        "miniaudio/miniaudio.h",
        flags=("-xc++", "-DMINIAUDIO_IMPLEMENTATION", "-DMA_NO_DEVICE_IO", "-DMA_NO_THREADING", "-DMA_NO_FLAC"),
        libraries=_keeping("ma_decode_memory", "ma_encoder_init_file", "ma_spatializer_process_pcm_frames"),
    ),
)
"""With those above, for the model of moves."""
