"""The values of the options that take one of a few words."""

import enum
from typing import Any


class OptionValue(enum.StrEnum):
    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        """Prefect's form would show the members' names, which the manual and the reports do not use."""
        schema = handler(core_schema)
        handler.resolve_ref_schema(schema).pop("x-enum-varnames", None)
        return schema


class Agent(OptionValue):
    PPO = "ppo"
    DQN = "dqn"
    BC = "bc"
    ES = "es"


class Problem(OptionValue):
    INLINING = "inlining"
    EVICTION = "eviction"
    PRIORITY = "priority"
    ALLOCATION = "allocation"
    ALL = "all"
    FLAGS = "flags"
    PASSES = "passes"
    EVERYTHING = "everything"

    @property
    def in_turn(self) -> tuple["Problem", ...]:
        """What it stands for, in the order of their turns."""
        return _IN_TURN.get(self, (self,))


_IN_TURN = {
    Problem.ALLOCATION: (Problem.PRIORITY, Problem.EVICTION),
    Problem.ALL: (Problem.INLINING, Problem.PRIORITY, Problem.EVICTION),
    Problem.EVERYTHING: (Problem.INLINING, Problem.FLAGS, Problem.PASSES, Problem.PRIORITY, Problem.EVICTION),
}


class Objective(OptionValue):
    SIZE = "size"
    SCORE = "score"


class SearchName(OptionValue):
    AUTO = "auto"
    RANDOM = "random"
    ACTION_WALK = "action-walk"
    ACTION_CLIMB = "action-climb"
    GENETIC = "genetic"


class FlagObjective(OptionValue):
    SIZE = "size"
    OBJ_SIZE = "obj_size"
    ASM_SIZE = "asm_size"


class UnsafeGroup(OptionValue):
    ABI = "abi"
    FLOATING_POINT = "floating-point"
    LANGUAGE = "language"
    UNWINDING = "unwinding"
    LINKAGE = "linkage"
    DIAGNOSTICS = "diagnostics"
    HARDENING = "hardening"
    TIMING = "timing"
    CONTRACTION = "contraction"
    UNCHECKED = "unchecked"


class Group(OptionValue):
    """What --allow and --deny can name in `trimtab optimize`."""

    LEVEL = "level"
    SECTIONS = "sections"
    LLD = "lld"
    FOLDING = "folding"
    STRINGS = "strings"
    LTO = "lto"
    FRAME_POINTER = "frame-pointer"
    DEALLOCATION = "deallocation"
    CODE_GENERATION = "code-generation"
    RELOCATIONS = "relocations"
    UNWINDING = "unwinding"
    FOLD_ALL = "fold-all"
    PIE = "pie"
    RUNTIME = "runtime"
    RAM = "ram"
    STACK = "stack"
    ABI = "abi"
    LANGUAGE = "language"
    DIAGNOSTICS = "diagnostics"
    HARDENING = "hardening"
    TIMING = "timing"
    CONTRACTION = "contraction"
    ALLOCATION = "allocation"
    UNCHECKED = "unchecked"
    SLOWDOWN = "slowdown"


WITH_A_SOURCE_TOO = frozenset({Group.TIMING, Group.CONTRACTION, Group.UNCHECKED})
"""The others need --build."""
FOR_ONE_RUN = frozenset({Group.RAM, Group.STACK, Group.UNCHECKED, Group.SLOWDOWN})
"""They lift a limit, so no result carries them on to the next run."""
