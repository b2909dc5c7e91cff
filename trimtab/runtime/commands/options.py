"""All that trimtab knows about GCC's and clang's options, in one table.

An option that no row matches is one word, matters to every stage of a compile, and touches no file.
The tests check the table against the compilers' own lists.
"""

import enum
import functools
import re


class Trait(enum.Flag):
    NONE = 0
    ONE_VALUE = enum.auto()
    """The next word is its value."""
    TWO_VALUES = enum.auto()
    THREE_VALUES = enum.auto()
    FRONT_END = enum.auto()
    """It has done its work once the source is bitcode or, for GCC, preprocessed."""
    SIDE_FILE = enum.auto()
    """It makes the compiler write or print something besides the object."""
    NAMED_AFTER_OUTPUT = enum.auto()
    """What it produces depends on the object's path."""
    READS_FILE = enum.auto()
    """It names input that does not show in the preprocessed source."""
    NO_OBJECT = enum.auto()
    """The command does something other than make an object."""
    ECHOES_COMMAND = enum.auto()
    """It writes the command line to a file or prints it, where our own options must not show."""
    EMBEDS_COMMAND = enum.auto()
    """It puts the command line into the object."""
    HARDENS = enum.auto()
    """It demands something of every call, return or indirect jump."""
    TOO_HARD = enum.auto()
    """Such a command goes to the compiler unchanged."""


_TABLE: tuple[tuple[Trait, str], ...] = (
    (
        Trait.ONE_VALUE,
        r"[ABDFGIJLRTUVbehloux]|z|Hd|Hf|Xf|M[FJQT]|T(bss|data|text)|arch|aux-info|dump(dir|base|base-ext)|gnatO|meabi"
        r"|mllvm|mmlir|mthread-model|resource-dir|rpath|specs|target|wrapper|working-directory|gcc-toolchain"
        r"|i(apinotes-modules|dirafter|framework|frameworkwithsysroot|macros|multiarch|multilib|nclude|nclude-pch"
        r"|ndex-store-path|prefix|quote|sysroot|system|system-after|vfsoverlay|withprefix|withprefixbefore|withsysroot)"
        r"|X(analyzer|arch_.*|assembler|clang|clangas|cuda-fatbinary|cuda-ptxas|linker|offload-linker.*"
        r"|openmp-target.*|preprocessor)"
        r"|f((debug|file)-compilation-dir|experimental-openacc-macro-override|ilelist|intrinsic-modules-path"
        r"|module-implementation-of|modules-user-build-path|new-alignment|trapv-handler)"
        r"|(cxx|stdlib\+\+)-isystem|ccc-(gcc-name|install-dir)|dependency-(dot|file)|gen-cdb-fragment-path|hlsl-entry"
        r"|arcmt-migrate-report-output|ccc-(arc|objc)mt-migrate"
        r"|module-dependency-dir|object-file-name|serialize-diagnostics|validator-version|vfsoverlay",
    ),
    (
        Trait.ONE_VALUE,  # long spellings
        r"-(CLASSPATH|analyzer-output|assert|(boot)?classpath|config|(un)?define-macro|dump(dir|base|base-ext)?"
        r"|dyld-prefix|encoding|entry|extdirs|for-(assembler|linker)|force-link|imacros|include(-directory(-after)?"
        r"|-prefix|-with-prefix(-after|-before)?)?|intrinsic-modules-path|language|library-directory|mhwdiv"
        r"|(no-)?system-header-prefix|output(-class-directory)?|param|prefix|print-(file|prog)-name|resource|rtlib"
        r"|serialize-diagnostics|specs|std|stdlib|sysroot|vfsoverlay)",
    ),
    (
        Trait.ONE_VALUE,  # Darwin's, which clang parses on any target
        r"allowable_client|arch_only|bundle_loader|client_name|(compatibility|current)_version|dsym-dir|dylib_file"
        r"|darwin-target-variant(-triple)?|(dylinker_)?install_name|(un)?exported_symbols_list|force_load|image_base"
        r"|init|(lazy_|weak_)?framework|(lazy|weak|sub)_library|multiply_defined(_unused)?|pagezero_size|seg1addr"
        r"|read_only_relocs|seg_addr_table(_filename)?|segs_read_(only|write)_addr|(sub_)?umbrella|undefined"
        r"|weak_reference_mismatches|Zlinker-input|interface-stub-version=",
    ),
    (Trait.TWO_VALUES, r"sectobjectsymbols|segaddr"),
    (Trait.THREE_VALUES, r"sect(align|create|order)|seg(create|prot)"),
    (
        Trait.FRONT_END,
        r"[IDUx].*|-?(include|imacros).*|isystem.*|iquote.*|idirafter.*|std=.*|W(?!a,).*|pedantic.*|Xpreprocessor"
        r"|fcolor-diagnostics|fdiagnostics-.*",
    ),
    (
        Trait.FRONT_END | Trait.READS_FILE,
        r"include-pch|-?i?vfsoverlay.*|fprofile-list=.*|fsanitize-(system-)?(ignore|black)list=.*"
        r"|fxray-(attr-list|always-instrument|never-instrument)=.*|frandomize-layout-seed-file=.*"
        r"|fmodule-(file|map-file)=.*|fprebuilt-module-path=.*|-warning-suppression-mappings=.*",
    ),
    (
        Trait.READS_FILE,
        r"-?specs=.*|-config=.*|f(pass-)?plugin=.*|f(auto-profile|profile-(sample-|instr-)?use|memory-profile-use)=.*"
        r"|fprofile-(instrument-use-path|remapping-file)=.*|fsanitize-coverage-(allow|ignore)list=.*"
        r"|fbasic-block-sections=list=.*|fcodegen-data-use=.*|fmodules(-ts)?|fimplicit-module-maps|fmodule-mapper=.*",
    ),
    (
        Trait.SIDE_FILE,
        r"MD|MMD|MP|MG|MV|M[FTQ].*|Wp,-M.*|-?save-temps.*|-?serialize-diagnostics|ftime-trace.*|-?save-stats.*"
        r"|fsave-optimization-record.*|foptimization-record-.*|fstack-usage|fproc-stat-report.*|Rpass.*"
        r"|-write(-user)?-dependencies|Wa,(-a[cdghilmns]*(=[^,]*)?(,|$))+|fdump-.*|fopt-info.*|fcallgraph-info.*"
        r"|aux-info.*|-?dump(dir|base|base-ext)|index-store-path|fdeps-.*|fmodule-output.*|dependency-(dot|file)"
        r"|fprofile-note=.*",
    ),
    (Trait.SIDE_FILE | Trait.ECHOES_COMMAND, r"MJ.*|gen-cdb-fragment-path"),
    (Trait.ECHOES_COMMAND, r"v|-verbose"),
    (Trait.NAMED_AFTER_OUTPUT, r"gsplit-dwarf.*|-?coverage|f(test-coverage|profile-(arcs|gen|use).*)|[fg]record-.*"),
    (Trait.EMBEDS_COMMAND, r"[fg]record-(command-line|gcc-switches)|fembed-bitcode(=all)?"),
    (
        Trait.NO_OBJECT,
        r"[ESM]|MM|###|fsyntax-only|fdriver-only|emit-(llvm|ast|interface-stubs|cir)|extract-api|rewrite-.*objc"
        r"|-(analyze|precompile|preprocess|assemble|(user-)?dependencies|version|help.*|target-help)|help|-?print-.*"
        r"|dump(machine|version|fullversion|specs)|ccc-print-.*|module-file-info|verify-pch|fmodule-header.*",
    ),
    (
        Trait.HARDENS,
        r"m(function-return|indirect-branch|harden-sls|branch-protection|sign-return-address)=(?!keep|none).*"
        r"|f(cf-protection(?!=none)|zero-call-used-regs=(?!skip)).*|m(retpoline.*|lvi-.*|seses)"
        r"|mspeculative-load-hardening|fsanitize=.*(cfi|shadow-call-stack).*",
    ),
    (Trait.TOO_HARD, r"working-directory.*|wrapper|-driver-mode=(cl|dxc|flang)|fopenmp-targets=.*|-offload-.*"),
    (Trait.TOO_HARD, r"fdirectives-only"),  # its preprocessed text does not show what its macros hold
)
_ROWS = [(traits, re.compile(f"-(?:{pattern})", re.DOTALL)) for traits, pattern in _TABLE]

SPELLINGS = {
    "--std": "-std=",
    "--language": "-x",
    "--output": "-o",
    "--compile": "-c",
    "--optimize": "-O",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--config": "--config=",
    "--specs": "-specs=",
    "-specs": "-specs=",
}
"""Other names of the options that trimtab interprets, each with the prefix that its value is joined to."""


@functools.lru_cache(maxsize=4096)
def traits_of(flag: str) -> Trait:
    found = Trait.NONE
    for traits, pattern in _ROWS:
        if pattern.fullmatch(flag):
            found |= traits
    return found


@functools.lru_cache(maxsize=4096)
def value_count(flag: str) -> int:
    """How many of the words after it belong to it."""
    counts = {Trait.ONE_VALUE: 1, Trait.TWO_VALUES: 2, Trait.THREE_VALUES: 3}
    return next((count for trait, count in counts.items() if trait in traits_of(flag)), 0)
