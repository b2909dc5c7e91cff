"""Where a link wraps printf and puts, a file joins LTO only if that cannot send one of its calls to another wrapper."""

import re

import pytest
from command_line import ran
from edited_images import image

WRAPPERS = "".join(
    f"int __wrap_{name}() {{ return *(volatile int *)0x40000000 = {number}; }}"
    for number, name in enumerate(["printf", "puts", "putchar"])
)
WRAPPING = "-Wl,--wrap=printf,--wrap=puts,--wrap=putchar"
THROUGH = "void through(int (*const *print)(const char *, ...), const char *text) { (*print)(text); }"
CALLER = 'int say(const char *, int); int helper(int x) { say("ready\\n", x); return x; }'


def wrapped_calls(folder):
    return sorted(re.findall(r"\tbl?\t.*<__wrap_(\w+)>", ran("llvm-objdump-22", "-d", "program", cwd=folder)))


def printing(folder, body, level="-Os"):
    (folder / "arm-none-eabi").mkdir()
    (folder / "arm-none-eabi" / "log.h").write_text('static inline void note(const char *t) { printf("%s", t); }')
    say = f"#include <stdio.h>\n#include <log.h>\nint say(const char *text, int x) {{ {body} }}"
    sources = {"say.c": say, "helper.c": CALLER, "wrappers.c": WRAPPERS, "through.c": THROUGH}
    return image(folder, "gcc", sources, WRAPPING, f"{level} -isystem ./arm-none-eabi")


@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_a_file_whose_calls_are_settled_joins_lto(tmp_path, level):
    body = r'printf("a\n"); if (x) printf("%d\n", x); printf("%s\n", text); printf("%c", x); return 0;'
    build = printing(tmp_path, body, level)
    assert build.assert_same(lambda _: wrapped_calls(tmp_path)) == ["printf", "putchar", "puts", "puts"]
    assert "say" not in build.symbols()


@pytest.mark.parametrize(
    "body",
    [
        "printf(text);",
        'printf("%s", text);',
        r'printf("\045s\0", text);',
        r'return printf("ready\n");',
        r'return ({ printf("ready\n");; });',
        r'while (printf("ready\n") && !x);',
        "note(text);",
        "static int (*const print)(const char *, ...) = printf; through(&print, text);",
    ],
)
def test_a_call_that_inlining_would_turn_into_another_stays(tmp_path, body):
    build = printing(tmp_path, f'printf("%d", x); {body} return 0;')
    assert set(build.assert_same(lambda _: wrapped_calls(tmp_path))) == {"printf"}


def test_an_inline_function_that_only_another_level_reads_keeps_its_file(tmp_path):
    inline = "inline void show(const char *text) { printf(text); }"
    sources = {
        "helper.c": f'{inline} int helper(int x) {{ printf("%d", x); show("ready\\n"); return x; }}',
        "show.c": f"extern {inline}",
        "wrappers.c": WRAPPERS,
    }
    build = image(tmp_path, "gcc", sources, WRAPPING, "-O0")
    assert build.assert_same(lambda _: wrapped_calls(tmp_path)) == ["printf", "printf"]
