"""Have clang turn the bitcode of an LTO link into text, and text into bitcode."""

from pathlib import Path

from trimtab.build.units import bitcode_input
from trimtab.errors import CompileError, first_error
from trimtab.objects.ir import Ir
from trimtab.runtime.bitcode import read_bitcode
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run


class IrConverter:
    """Its methods raise CompileError, as they do if clang is older than lld."""

    def __init__(self, clang: Compiler, bitcode: Path, scratch: str, time_limit: float) -> None:
        self._clang, self._bitcode, self._scratch, self._time_limit = clang, bitcode, scratch, time_limit
        if not (module := read_bitcode(bitcode.read_bytes())):
            raise CompileError("the link's bitcode cannot be read")
        self._triple = module.triple

    def read(self) -> Ir:
        return Ir(self._convert(self._bitcode, "-S", "linked.ll").read_text("latin-1"))

    def assemble(self, text: str) -> Path:
        (source := Path(self._scratch, "slice.ll")).write_text(text, "latin-1")
        return self._convert(source, "-c", "slice.bc")

    def _convert(self, source: Path, mode: str, name: str) -> Path:
        output = Path(self._scratch, name)
        argv = [self._clang.path, f"--target={self._triple}", "-w", "-Xclang", "-disable-llvm-passes", "-emit-llvm"]
        status, printed = run([*argv, mode, *bitcode_input(source), "-o", str(output)], self._time_limit)
        if status:
            raise CompileError(first_error(printed.replace(self._scratch, "")))
        return output
