"""Cross builds, and builds with LTO."""

import pytest
from command_line import ran
from elftools.elf.elffile import ELFFile
from helpers import FLAGS, Sample, compiled, in_process

from trimtab.build.source import Source
from trimtab.errors import UserError
from trimtab.objects.cost import Image, Linkage
from trimtab.objects.linked import loadable_size
from trimtab.runtime.advisors import Default

BARE = ["-fno-builtin", "-fno-exceptions", "-fno-rtti"]
START = """extern "C" char stack_top[];
extern "C" int printf(const char *, ...) { return *(volatile int *)0x40004400; }
int main(int, char **);
extern "C" void reset() { for (;;) main(*(volatile int *)0x40004404, nullptr); }
extern "C" __attribute__((section(".vectors"), used)) void *const vectors[] = {stack_top, (void *)reset};
"""
SCRIPT = """MEMORY { flash (rx) : ORIGIN = 0x08000000, LENGTH = 64K  ram (rw) : ORIGIN = 0x20000000, LENGTH = 16K }
ENTRY(reset)
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > flash
  .text : { *(.text*) *(.rodata*) } > flash
  .data : { *(.data*) } > ram AT > flash
  .bss : { *(.bss*) } > ram
  stack_top = ORIGIN(ram) + LENGTH(ram);
}
"""
LINK = "ld.lld-22 -T firmware.ld --gc-sections {objects} -o {output}"


def firmware(folder, *target):
    sample = Sample(folder, flags=[*target, *BARE, *FLAGS])
    sample.add("start.cc", START)
    sample.write("firmware.ld", SCRIPT)
    return sample


def link(sample, *launcher, **variables):
    for entry in sample.entries:
        assert ran(*launcher, *entry["arguments"], cwd=sample.folder, **variables) == ""
    objects = " ".join(entry["arguments"][-1] for entry in sample.entries)
    ran(*LINK.format(objects=objects, output="image").split(), cwd=sample.folder)
    return loadable_size(sample.folder / "image")


def test_cortex_m_image_links_smaller(tmp_path):
    sample = firmware(tmp_path / "firmware", "--target=thumbv7em-none-eabi", "-mcpu=cortex-m4")
    sample.add("tool.cc", "int main(int, char **) { return 0; }")
    report = in_process(sample, tmp_path / "workspace", link=LINK, objects=["!tool.cc"]).model_dump()
    sample.entries.pop()
    assert link(sample) == report["baseline_bytes"] > report["optimized_bytes"]
    assert link(sample, "trimtab-cc", TRIMTAB_WORKSPACE=tmp_path / "workspace") == report["optimized_bytes"]
    with (sample.folder / "image").open("rb") as stream:
        image = ELFFile(stream)
        vectors = (0x20004000).to_bytes(4, "little") + image["e_entry"].to_bytes(4, "little")
        assert image.get_section_by_name(".vectors").data() == vectors


@pytest.mark.parametrize("target", ["aarch64-none-elf", "riscv32-none-elf -mno-relax", "riscv64-none-elf"])
def test_estimate_follows_a_cross_link(tmp_path, target):
    sample = firmware(tmp_path / "firmware", *f"--target={target}".split())
    size, results = link(sample), list(map(compiled, sample.requests(tmp_path / "corpus", Default())))
    assert [result.object_code for result in results] == [p.read_bytes() for p in sorted(sample.folder.glob("*.o"))]
    assert Image([r.graph for r in results], Linkage(frozenset({"reset"}))).size == pytest.approx(size, rel=0.05)


@pytest.mark.parametrize(
    "target", ["i686", "powerpc", "powerpc64le", "s390x", "loongarch64", "mips", "mips64el", "avr", "msp430"]
)
def test_other_targets_are_advised_and_read(tmp_path, target):
    sample = Sample(tmp_path, flags=[f"--target={target}-unknown-elf", *BARE, *FLAGS])
    sample.entries[1:] = []
    sample.save()
    ran(*sample.entries[0]["arguments"], cwd=sample.folder)
    result = compiled(*sample.requests(tmp_path / "corpus", Default()))
    assert result.object_code == (sample.folder / "0.o").read_bytes()
    assert "_Z4emiti" in Image([result.graph], Linkage(frozenset({"_Z4lefti"}))).live["_Z6sharedi"].references


@pytest.mark.parametrize(
    ("target", "named"),
    [
        ("wasm32", "WebAssembly"),
        ("arm64-apple-macos", "Mach-O"),
        ("x86_64-pc-windows-msvc", "COFF"),
        ("bpfel", "bpfel, is none of x86, Arm"),
    ],
)
def test_other_targets_are_refused_by_name(tmp_path, target, named):
    with pytest.raises(UserError, match=named):
        Source(Sample(tmp_path, flags=["-target", target, *FLAGS]).database)


def test_lto_object_is_linked_and_never_measured(sample, tmp_path):
    sample.entries[2]["arguments"].insert(1, "-flto=thin")
    sample.save()
    options = ["-flto", "-fuse-ld=lld-22", "-Wl,--gc-sections"]
    command = f"clang++-22 {{objects}} {' '.join(options)} -o {{output}}"
    report = in_process(sample, tmp_path / "workspace", link=command).model_dump()
    assert [skipped["module"] for skipped in report["skipped"]] == ["emit.cc"]
    for entry in sample.entries:
        ran("trimtab-cc", *entry["arguments"], cwd=sample.folder, TRIMTAB_WORKSPACE=tmp_path / "workspace")
    ran("clang++-22", "0.o", "1.o", "2.o", "3.o", *options, "-o", "program", cwd=sample.folder)
    assert loadable_size(sample.folder / "program") == report["optimized_bytes"] < report["baseline_bytes"]
