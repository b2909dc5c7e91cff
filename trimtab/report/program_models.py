"""What a run with --build reports of each program: flash, RAM and stack, before and after."""

from collections.abc import Iterator, Sequence

import pydantic

_NAMES_SHOWN = 3
_LONGEST_NAME = 60


class BeforeAndAfter(pydantic.BaseModel):
    baseline: int
    optimized: int

    def __str__(self) -> str:
        return f"{self.baseline:,} to {self.optimized:,}"


class RegionSizes(pydantic.BaseModel):
    """One region of the linker script, with the bytes that are used of it."""

    name: str
    size: int
    baseline: int
    optimized: int
    lacks: int
    """How far there is to go, from the closest that the run came."""


class StackDetails(pydantic.BaseModel):
    """The functions are those of the optimized program, by their symbols."""

    deepest_chain: Sequence[str]
    recursion: Sequence[str]
    indirect_callers: Sequence[str]
    dynamic_frames: Sequence[str]
    unreadable_frames: Sequence[str] = ()
    """The functions, in either build, that move the stack pointer in a way that cannot be followed."""
    known_bytes: BeforeAndAfter | None = None
    """With any of those, the part of the stack that could be read."""
    certain_bytes: BeforeAndAfter | None = None
    """Of the deepest chain of direct calls. The rest is for pointers and interrupts, and may never occur."""
    room_bytes: int | None = None
    """What the image has for its stack, if it shows that."""
    exceeds_room: bool = False
    may_be_more: bool = True
    """Whether either build can take more than its figure."""
    calls_libraries: bool
    interrupt_bytes: BeforeAndAfter
    """The part of the stack that interrupts take, if all of them nest."""
    one_pointer_bytes: BeforeAndAfter
    """Of the deepest chain with at most one call through a pointer, and no interrupt."""
    recursion_bytes: BeforeAndAfter
    """Of one turn of the largest cycle."""
    largest_open_frame: BeforeAndAfter
    """Of the functions that recursion, or a call through a pointer, can lead to."""
    most_grown_frame: dict[str, BeforeAndAfter]
    """Of the same, the one that grew most. Empty if none did."""

    def caveats(self) -> Iterator[str]:
        if self.unreadable_frames:
            yield (
                f"It is unknown, since the stack pointer cannot be followed through {_some(self.unreadable_frames)}."
                f" The rest, which is only a lower bound, went from {self.known_bytes} bytes."
            )
        if self.certain_bytes and (self.indirect_callers or self.interrupt_bytes.optimized):
            yield f"Its certain part, a chain of direct calls, went from {self.certain_bytes} bytes."
        if self.exceeds_room and self.certain_bytes and self.room_bytes:
            part = "Even its certain part" if self.certain_bytes.optimized > self.room_bytes else "The whole figure"
            yield f"{part} is more than the {self.room_bytes:,} bytes that the image has for it."
        if self.interrupt_bytes.optimized:
            yield f"{self.interrupt_bytes.optimized:,} bytes of it are for interrupts, which are all taken to nest."
        if self.recursion:
            yield (
                f"It may be more, since recursion in {_some(self.recursion)} is counted once."
                f" Each turn went from {self.recursion_bytes} bytes."
            )
        if self.indirect_callers:
            yield (
                f"Indirect calls in {_some(self.indirect_callers)} may reach any function in the constant table"
                " that they use or, with none, any whose address is taken, each once. A chain with only one"
                f" such call, and no interrupt, went from {self.one_pointer_bytes} bytes."
            )
        if self.largest_open_frame.baseline != self.largest_open_frame.optimized:
            yield f"The largest frame on those paths went from {self.largest_open_frame} bytes."
        for function, frame in self.most_grown_frame.items():
            yield f"On them, the frame that grew most is that of {_some([function])}, from {frame} bytes."
        if self.dynamic_frames:
            yield f"It may be more, since the frame of {_some(self.dynamic_frames)} is sized at run time."
        if self.calls_libraries:
            yield "What shared libraries use is not counted, nor any other code outside the file."


def _some(functions: Sequence[str]) -> str:
    shown = (name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..." for name in functions[:_NAMES_SHOWN])
    return ", ".join(shown) + " and others" * (len(functions) > _NAMES_SHOWN)


class Hanging(pydantic.BaseModel):
    """Something to which only one other thing refers."""

    name: str
    file: str
    bytes: int
    """With all that is there only for it."""
    only_for: str


class ProgramSizes(pydantic.BaseModel):
    path: str
    """From where the build starts, if it lies below that."""
    baseline_bytes: int
    stock_bytes: int
    optimized_bytes: int
    file_bytes: BeforeAndAfter
    ram_bytes: BeforeAndAfter
    """Data, bss, and the code and constants that lie in RAM."""
    stack_bytes: dict[str, int | None]
    """`baseline` and `optimized`. None where the code, or the size of a frame, cannot be read."""
    stack: StackDetails | None = None
    regions: list[RegionSizes] = []
    size_checks: dict[str, bool] = {}
    """For each that the build as it stands fails, whether it passes at the closest that the run came."""
    functions: dict[str, BeforeAndAfter] = {}
    """The bytes of those that changed most, by their demangled names."""
    bytes_by_library: dict[str, dict[str, int]] = {}
    """And then by file. Only the largest programs of a build have this, and the next."""
    hanging: list[Hanging] = []
    options: list[str]
    """The link options that are published for it."""
