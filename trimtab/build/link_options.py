"""The link options: what each adds to a build's compiles and links, and what it gives up, if anything."""

from typing import Literal, NamedTuple

from trimtab.runtime.safeguards import changes
from trimtab.settings.choices import Group

Flags = tuple[str, ...]


class LinkOption(NamedTuple):
    group: Group
    compile_flags: Flags = ()
    driver_flags: Flags = ()
    """For a link through the compiler."""
    linker_flags: Flags = ()
    unless: str = ""
    """A command that has a matching option has made its own choice, and keeps it."""
    gives_up: str = ""
    """An option with a price is used only if --allow names its group."""
    only_for: Literal["clang", "gcc", "c++", None] = None
    """The compiles that get it. With C++, those that use no precompiled header."""
    is_in_objects: bool = False
    """Whether LTO objects carry it themselves, so that the link need not be told."""


OZ, OS, SECTIONS, LLD, FOLDING, STRINGS = "Oz", "Os", "sections", "lld", "folding", "strings"
FULL_LTO, THIN_LTO, NO_LTO, FRAME_POINTER = "full-lto", "thin-lto", "no-lto", "frame-pointer"
UNSIZED_DELETE, SAVE_RESTORE = "unsized-delete", "save-restore"
CONSERVE_STACK, SEPARATE_FRAMES, SMALL_FRAMES, SMALLEST_FRAMES = (
    "conserve-stack",
    "separate-frames",
    "small-frames",
    "smallest-frames",
)
RELOCATIONS, UNWINDING, FOLD_ALL, NO_PIE = "packed-relocations", "no-unwind-tables", "fold-all", "no-pie"
NO_EXCEPTIONS, NO_RTTI, NANO = "no-exceptions", "no-rtti", "nano"
QUIET_TERMINATE, NO_DESTRUCTORS = "quiet-terminate", "no-destructors"

OPTIONS = {
    OZ: LinkOption(Group.LEVEL, ("-Oz",)),
    OS: LinkOption(Group.LEVEL, ("-Os",)),
    SECTIONS: LinkOption(
        Group.SECTIONS,
        ("-ffunction-sections", "-fdata-sections"),
        linker_flags=("--gc-sections",),
        unless=r"-fno-(function|data)-sections|--?no-gc-sections",
    ),
    # Unlike GNU ld, lld would collect a table that is reached only through its __start_ symbol.
    LLD: LinkOption(
        Group.LLD, (), ("-fuse-ld=lld",), ("-z", "nostart-stop-gc"), unless=r"--ld-path=.*|-fuse-ld=.*lld.*"
    ),
    FOLDING: LinkOption(Group.FOLDING, linker_flags=("--icf=safe",), unless=r"--?icf.*"),
    STRINGS: LinkOption(Group.STRINGS, linker_flags=("-O2",)),
    FULL_LTO: LinkOption(Group.LTO, ("-flto",), unless=r"-fno-lto"),
    THIN_LTO: LinkOption(Group.LTO, ("-flto=thin",), unless=r"-fno-lto"),
    NO_LTO: LinkOption(Group.LTO, ("-fno-lto",)),
    # On x86 a frame pointer makes unwind tables, and the code that reaches the frame, shorter.
    FRAME_POINTER: LinkOption(
        Group.FRAME_POINTER,
        ("-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"),
        unless=r"-.*-frame-pointer|-pg",
        only_for="clang",
        is_in_objects=True,
    ),
    # C++ lets a call of operator delete leave the size out, which saves an argument at each.
    UNSIZED_DELETE: LinkOption(
        Group.DEALLOCATION,
        ("-fno-sized-deallocation",),
        unless=r"-f(no-)?sized-deallocation",
        only_for="c++",
        is_in_objects=True,
    ),
    # RISC-V's functions then share their prologues and epilogues, which the compiler's library has.
    SAVE_RESTORE: LinkOption(Group.CODE_GENERATION, ("-msave-restore",), unless=r"-m(no-)?save-restore"),
    # These keep inlining from merging large frames.
    CONSERVE_STACK: LinkOption(Group.STACK, ("-fconserve-stack",), unless=r"-f(no-)?conserve-stack", only_for="gcc"),
    SEPARATE_FRAMES: LinkOption(
        Group.STACK,
        ("-fconserve-stack", "-fno-inline-functions-called-once"),
        unless=r"-f.*-called-once",
        only_for="gcc",
    ),
    SMALL_FRAMES: LinkOption(
        Group.STACK, ("-finline-max-stacksize=256",), unless=r"-finline-max-.*", only_for="clang", is_in_objects=True
    ),
    SMALLEST_FRAMES: LinkOption(
        Group.STACK, ("-finline-max-stacksize=0",), unless=r"-finline-max-.*", only_for="clang", is_in_objects=True
    ),
    RELOCATIONS: LinkOption(
        Group.RELOCATIONS,
        linker_flags=("-z", "pack-relative-relocs"),
        gives_up="The program needs glibc 2.36 or musl 1.2.4 to start.",
    ),
    UNWINDING: LinkOption(
        Group.UNWINDING,
        ("-fno-asynchronous-unwind-tables",),
        unless=r"-f.*unwind-tables",
        gives_up="Backtraces, profilers and exceptions no longer get through C functions.",
    ),
    FOLD_ALL: LinkOption(
        Group.FOLD_ALL, linker_flags=("--icf=all",), gives_up="Two functions may have the same address."
    ),
    NO_PIE: LinkOption(
        Group.PIE,
        ("-fno-pie",),
        ("-no-pie",),
        unless=r"-f(pic|PIC)|-shared|-static-pie",
        gives_up="The program's own code is no longer loaded at a random address.",
    ),
    NANO: LinkOption(
        Group.RUNTIME,
        driver_flags=(changes.SMALL_LIBRARY,),
        unless=r"--?specs=.*(nano|picolibc).*",
        gives_up="newlib-nano is slower, its printf lacks long long and C99's formats, and its C++ cannot throw.",
    ),
    NO_EXCEPTIONS: LinkOption(
        Group.RUNTIME,
        ("-fno-exceptions",),
        unless=r"-f(no-)?exceptions|-fnon-call-exceptions",
        gives_up="What a library throws ends the program, and runs no destructors.",
        only_for="c++",
        is_in_objects=True,
    ),
    NO_RTTI: LinkOption(
        Group.RUNTIME,
        ("-fno-rtti",),
        unless=r"-f(no-)?rtti",
        gives_up="No library or debugger can ask for the type of an object.",
        only_for="c++",
        is_in_objects=True,
    ),
    QUIET_TERMINATE: LinkOption(
        Group.RUNTIME,
        linker_flags=(changes.QUIET_TERMINATE,),
        gives_up="std::terminate aborts without printing the exception's name.",
    ),
    NO_DESTRUCTORS: LinkOption(
        Group.RUNTIME,
        linker_flags=(changes.NO_DESTRUCTORS,),
        gives_up="The destructors of static objects are not registered, so nothing can run them.",
    ),
}
"""In the order of their flags."""

NEED_LLD = frozenset({LLD, FOLDING, STRINGS, FOLD_ALL})
BEYOND_STOCK = (FRAME_POINTER, UNSIZED_DELETE, SAVE_RESTORE)
"""Flags of the driver that have no price."""
FOR_THE_STACK = (CONSERVE_STACK, SEPARATE_FRAMES, SMALL_FRAMES, SMALLEST_FRAMES)
"""They are tried, in this order, only on options that would grow the stack too much."""
COSTING_TIME = (FRAME_POINTER, SAVE_RESTORE)
"""A file with a function that is kept fast does without them."""
LTO_KINDS = frozenset({FULL_LTO, THIN_LTO, NO_LTO})
PRICED = tuple(name for name, option in OPTIONS.items() if option.gives_up)
OF_THE_RUNTIME = tuple(name for name, option in OPTIONS.items() if option.group is Group.RUNTIME)

Options = frozenset[str]


def flags_of(name: str) -> str:
    option = OPTIONS[name]
    return " ".join([*option.compile_flags, *option.driver_flags, *(f"-Wl,{flag}" for flag in option.linker_flags)])


def described(options: Options) -> str:
    return ", ".join(name for name in OPTIONS if name in options) or "no options"
