"""Where a link wraps printf and puts, a file joins LTO only if that cannot send one of its calls to another wrapper."""

import re

import pytest
from command_line import ran
from edited_images import image

from trimtab.runtime.safeguards.printing import has_only_settled_calls
from trimtab.runtime.safeguards.source_text import SourceText

WRAPPERS = "".join(
    f"int __wrap_{name}() {{ return *(volatile int *)0x40000000 = {number}; }}"
    for number, name in enumerate(["printf", "puts", "putchar"])
)
WRAPPING = "-Wl,--wrap=printf,--wrap=puts,--wrap=putchar"
CALLER = 'int say(const char *, int); int helper(int x) { say("ready\\n", x); return x; }'


def wrapped_calls(folder):
    return sorted(re.findall(r"\tbl?\t.*<__wrap_(\w+)>", ran("llvm-objdump-22", "-d", "program", cwd=folder)))


def printing(folder, body, level):
    say = f"#include <stdio.h>\nint say(const char *text, int x) {{ {body} }}"
    return image(folder, "gcc", {"say.c": say, "helper.c": CALLER, "wrappers.c": WRAPPERS}, WRAPPING, level)


@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_a_file_whose_calls_are_settled_joins_lto(tmp_path, level):
    body = r'printf("a\n"); if (x) printf("%d\n", x); printf("%s\n", text); printf("%c", x); return 0;'
    build = printing(tmp_path, body, level)
    assert build.assert_same(lambda _: wrapped_calls(tmp_path)) == ["printf", "putchar", "puts", "puts"]
    assert "say" not in build.symbols()


@pytest.mark.parametrize(
    "body", ["printf(text); return 0;", 'printf("%s", text); return 0;', r'return printf("ready\n");']
)
def test_a_call_that_inlining_would_turn_into_another_stays(tmp_path, body):
    assert printing(tmp_path, body, "-Os").assert_same(lambda _: wrapped_calls(tmp_path)) == ["printf"]


@pytest.mark.parametrize(
    ("code", "is_settled"),
    [
        ("""{ printf("%" "d;)", f(g(x), '"')); printf("b"); puts(text); }""", True),
        ('{ if (a(b)) printf("a"); else printf("b"); (void)printf("c"); while (x) printf("d"); }', True),
        ('void log(const char *, ...) __attribute__((format(printf, 1, 2))); { puts("printf(x);"); }', True),
        ('{ printf("%" "s", text); }', False),
        ('{ printf(x ? "a" : "b"); }', False),
        ('{ printf("ab" + x); }', False),
        ('{ n = (int)printf("a"); }', False),
        ('{ n = ({ f(); printf("a"); }); }', False),
        ('{ printf("a"); callback = printf; }', False),
        ('{ __builtin_printf(text); printf("a"); }', False),
        ('{ printf("a"); fputs(text, file); }', False),
    ],
)
def test_only_a_statement_with_a_known_format_is_settled(code, is_settled):
    assert has_only_settled_calls(SourceText(code.encode())) == is_settled
