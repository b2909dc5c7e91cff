"""What a compile chooses for itself: how it is to be optimised, and options that LTO would not carry to the link."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from trimtab.runtime.commands.command import Command, has_trait, is_level
from trimtab.runtime.commands.options import Trait
from trimtab.toolchains import Toolchain

_FOR_SPEED = re.compile(
    r"-f(unroll-.*|(tree-)?(loop-|slp-)?vectorize|vect-cost-model=.*|inline-(functions|limit=.*|hint-functions)"
    r"|peel-loops|unswitch-loops|tracer|prefetch-loop-arrays|align-(loops|jumps|labels).*|modulo-sched|fast-math)"
    r"|--param.*inlin.*|-mllvm.*"
)
"""Options whose effect a level for size would take away."""
_CHOOSES_INSTRUCTIONS = re.compile(
    r"-m(arch|cpu|fpu)=.*|-m(no-)?(mmx|sse.*|ssse3|avx.*|amx.*|fma4?|xop|f16c|bmi2?|popcnt|lzcnt|v?aes|v?pclmul.*|gfni|sha"
    r"|adx|cx16|crc(32)?|movbe|rdrnd|rdseed|altivec|vsx|power.*-vector|lsx|lasx|msa|general-regs-only)"
)
_USUAL_FIRST = ("-O2", "-Os", "-Oz", "-O1", "-O3", "-O0")

# The front end has dealt with these, or it writes them on each function or into the object's own flags.
_CARRIED = (
    r"-[gw].*|-(pipe|pthread|ansi|v|Qunused-arguments|nostd.*|nolibc|no-canonical-prefixes|[lLB].*|(no-|static-)?pie)"
    r"|-(static.*|shared|rdynamic|s|[uTez].*|Xlinker.*|stdlib=.*|nostartfiles|nodefaultlibs)"
    r"|--?(sysroot|isysroot|specs|config|gcc-toolchain|gcc-install-dir|rtlib|unwindlib|ld-path|resource-dir).*"
    r"|-f(no-)?(lto.*|fat-lto-objects|use-ld=.*|use-linker-plugin|(function|data)-sections|pi[ce]|PI[CE]|common"
    r"|exceptions|cxx-exceptions|rtti|threadsafe-statics|use-cxa-atexit|sized-deallocation|aligned-(new|allocation).*"
    r"|visibility.*|semantic-interposition|plt|strict-.*|wrapv.*|trapv|delete-null-pointer-checks|omit-frame-pointer"
    r"|(asynchronous-)?unwind-tables|stack-protector.*|stack-clash-protection|optimize-sibling-calls|jump-tables"
    r"|(un)?signed-(char|bitfields)|permissive|ms-extensions|gnu.*|char8_t|coroutines|concepts.*|operator-names|asm"
    r"|template-.*|constexpr-.*|elide-constructors|access-control|check-new|dollars-in-identifiers|ident|pch-.*"
    r"|(input|exec|wide-exec)-charset=.*|message-length=.*|max-errors=.*|error-limit=.*|show-.*|caret-diagnostics"
    r"|ansi-escape-codes|(file|debug|macro)-(prefix-map=|compilation-dir).*|eliminate-unused-debug-.*|var-tracking.*"
    r"|(standalone|limit)-debug.*|inline.*|unroll-.*|(tree-)?(loop-|slp-)?vectorize|fast-math|.*-math.*|math-errno"
    r"|signed-zeros|fp-(contract|model)=.*|trivial-auto-var-init=.*|lax-vector-conversions.*|modules-ts|module-mapper=.*)"
)
_CARRIED_BY_CLANG = (
    rf"{_CARRIED}|--?target.*|-Xclang-(include.*|fno-pch-timestamp|[^-].*|/.*)|-Wa,--noexecstack"
    r"|-f(no-)?(builtin.*|freestanding|hosted|short-(enums|wchar)|cf-protection.*|sanitize.*|whole-program-vtables"
    r"|virtual-function-elimination|merge-all-constants|addrsig|direct-access-external-data|zero-call-used-regs=.*"
    r"|tls-model=.*|fixed-.*|openmp.*|align-functions.*|split-lto-unit|force-emit-vtables|blocks|integrated-cc1)"
    r"|-m(arch|cpu|tune|fpu|float-abi|abi|cmodel|branch-protection|small-data-limit|prefer-vector-width|fpmath)=.*"
    r"|-m(32|64|x32|arm|thumb|little-endian|big-endian|soft-float|hard-float|general-regs-only|stack-protector-guard.*)"
    r"|-m(no-)?(mmx|sse.*|ssse3|avx.*|fma|f16c|bmi2?|popcnt|lzcnt|aes|pclmul|sha|adx|cx16|crc(32)?|movbe|rdrnd|red-zone"
    r"|relax|save-restore|unaligned-access|strict-align|long-calls|movt|omit-leaf-frame-pointer|outline-atomics)"
)
_CARRIED_BY_GCC = rf"{_CARRIED}|--param[= ]?ssp-buffer-size=.*"


def optimisation_of(command: Command) -> str:
    """Its level, and its options for speed."""
    level = {"-O": "-O1"}.get(command.level, command.level)
    options = sorted({" ".join(option) for option in command.options if _FOR_SPEED.fullmatch("".join(option))})
    return " ".join([level, *options])


def target_of(command: Command) -> str:
    """Its options that say which instructions the processor has."""
    return " ".join(option[0] for option in command.options if _CHOOSES_INSTRUCTIONS.fullmatch(option[0]))


def usual_target(of_each_file: Iterable[str]) -> str:
    """The commonest. In a tie, the one that asks for least."""
    counts = Counter(of_each_file)
    return min(counts, key=lambda target: (-counts[target], len(target), target), default="")


def usual_optimisation(of_each_file: Iterable[str], of_the_link: str | None = None) -> str | None:
    """The commonest. In a tie, the one that a build is likelier to have for all its files."""
    counts = Counter(of_each_file)

    def rank(optimisation: str) -> tuple[int, bool, int, int, str]:
        level = optimisation.partition(" ")[0]
        place = _USUAL_FIRST.index(level) if level in _USUAL_FIRST else len(_USUAL_FIRST)
        return -counts[optimisation], level != of_the_link, place, len(optimisation), optimisation

    return min(counts, key=rank, default=None)


def singled_out(own: str, usual: str | None) -> str | None:
    """Why a file must keep its own optimisation, if it must."""
    return f"the build singles it out for {own}" if usual and own != usual else None


def not_carried_by_lto(command: Command, toolchain: Toolchain) -> list[Sequence[str]]:
    """The options that would be lost, or would reach other files, when the link generates the code."""
    carried = re.compile(_CARRIED_BY_GCC if toolchain.lto_is_the_drivers else _CARRIED_BY_CLANG)
    return [
        option
        for option in command.options
        if not (is_level(option[0]) or has_trait(option, Trait.FRONT_END | Trait.SIDE_FILE))
        if not carried.fullmatch("".join(option))
    ]
