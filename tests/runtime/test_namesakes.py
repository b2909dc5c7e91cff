"""A file is kept for what it does, and not for a name that only looks like a sign of it."""

import pytest
from command_line import ran

from trimtab.runtime.safeguards.source_text import SourceText

DEFINITION = "void free(void *p) { *(volatile char *)p = 0; }"


def reasons(text):
    return [kept.reason for kept in SourceText(text.encode()).reasons_to_keep()]


@pytest.mark.parametrize(
    "text",
    [
        f'extern "C" {DEFINITION}',
        f'extern "C" {{ struct S {{ int a; }}; {DEFINITION} }}',
        f'namespace n {{ extern "C" {DEFINITION} }}',
        f'extern "C" {{ namespace n {{ {DEFINITION} }} }}',
        f'namespace n {{ extern "C" {{ void free(void *); }} }} namespace n {{ {DEFINITION} }}',
        f"extern \"C\" void free(void *); namespace n {{ char brace = '{{'; }} using namespace n; {DEFINITION}",
        f'#pragma region {{\nextern "C" {DEFINITION}\n#pragma endregion }}',
        f"namespace n {{ {DEFINITION} }}",
        f"namespace a::b {{ inline namespace c {{ {DEFINITION} }} }}",
        f"struct Pool {{ [[gnu::noinline]] {DEFINITION} }}; void f(Pool pool) {{ pool.free(0); }}",
        f'extern "C" {{ struct Pool {{ static {DEFINITION} }}; }}',
        "struct Big { friend Big free(Big b) { return b; } };",
        "struct Big {}; void free(Big &b) {}",
    ],
)
def test_a_function_is_taken_for_the_librarys_only_if_the_linker_would_take_it_so(tmp_path, text):
    (tmp_path / "a.cc").write_text(text)
    ran("clang++-22", "-w", "-c", tmp_path / "a.cc", "-o", tmp_path / "a.o")
    is_the_librarys = " T free\n" in ran("llvm-nm-22", tmp_path / "a.o")
    assert reasons(text) == ["it defines free, which compilers call by themselves"] * is_the_librarys


@pytest.mark.parametrize("stray", "{}")
def test_braces_that_do_not_match_keep_the_file(stray):
    assert reasons(f"{stray}\n{DEFINITION}")


def test_a_method_named_target_chooses_none():
    text = b'struct Rule { int target() const; void target(const char *); }; void f(Rule r) { r.target("fma"); }'
    assert not SourceText(text).chooses_its_target
    assert SourceText(b'[[gnu::target("fma")]] ' + text).chooses_its_target


@pytest.mark.parametrize("name", ["asm", "__asm", "__asm__", "is_wasm", "emit_asm", "emit__asm"])
def test_a_name_that_ends_in_asm_is_no_assembly(name):
    assert bool(reasons(f'void f(void) {{ {name}(".data"); }}')) == (name.strip("_") == "asm")


def test_a_branch_that_only_zeroes_is_no_function_that_wipes():
    assert not reasons("int f(char *p, int n) { if (p) { memset(p, 0, n); } return n; }")
    assert reasons("void forget(char *p, int n) { memset(p, 0, n); }") == ["LTO could leave out what forget wipes"]
