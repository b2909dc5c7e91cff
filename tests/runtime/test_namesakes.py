"""A file is kept for what it does, and not for a name that only looks like a sign of it."""

import pytest
from command_line import ran
from edited_builds import Edited

from trimtab.runtime.safeguards import timing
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
        f'extern "C" {{ namespace n {{ void free(void *); }} }} namespace n {{ {DEFINITION} }}',
        'template <class T> using owner = T; extern "C" void free(owner<void *> p) {}',
        f"char a[] = {{'\\033','{{'}}; extern \"C\" {DEFINITION} char b[] = {{'\\033','}}'}};",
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


@pytest.mark.parametrize("name", ["asm", "_asm", "__asm", "__asm__", "is_wasm", "emit_asm", "emit__asm"])
def test_a_name_that_ends_in_asm_is_no_assembly(name):
    assert bool(reasons(f'void f(void) {{ {name}(".data"); }}')) == (name.strip("_") == "asm")


@pytest.mark.parametrize("body", ["{}", "if (p && (n)) {{ {} }}", "if (p) {}", "if (!p) return; {}"])
def test_a_function_that_only_zeroes_may_wipe_but_a_branch_of_another_does_not(body):
    body = body.format("memset(p, 0, n);")
    assert reasons(f"void forget(char *p, int n) {{ {body} }}") == ["LTO could leave out what forget wipes"]
    assert not reasons(f"void start(char *p, int n) {{ prepare(p); {body} }}")


@pytest.mark.parametrize("line", ["module;", "export module a.b;", "import :part;", "import <map>;", 'import "a.h";'])
def test_a_module_is_told_from_a_variable_of_that_name(line):
    assert reasons(line)
    assert not reasons("module->count++;\nmodule.count++;\nmodule *owner;\nimport::Kind kind;\nmodule << 1;")


def test_an_operand_of_assembly_is_no_directive():
    assert not reasons('void f(void) { asm volatile("" : : "r"(message.data), "r"(line.text)); }')


@pytest.mark.parametrize(
    ("comment", "is_kept"),
    [
        ("Runs in constant time.", True),
        ("Has no side-channel.", True),
        ("Integrates with a constant time step.", False),
        ("Waits for a constant timeout.", False),
        ("Decodes the mid/side channels.", False),
    ],
)
def test_a_comment_on_another_kind_of_time_or_channel_keeps_no_folder(tmp_path, comment, is_kept):
    (tmp_path / "a.c").write_text(f"/* {comment} */")
    assert bool(timing.witness_in(tmp_path)) == is_kept


@pytest.mark.parametrize("toolchain", ["clang", "gcc"])
def test_a_library_function_that_has_its_name_from_a_label_keeps_its_code(tmp_path, toolchain):
    sources = {
        "fill.cc": 'namespace n { void *fill(void *, int, unsigned long) asm("memset");\n'
        "void *fill(void *p, int c, unsigned long n) { while (n) ((volatile char *)p)[--n] = c; return p; } }",
        "main.c": "void *memset(void *, int, unsigned long); char a[99]; volatile int n = 99;\n"
        'int main(void) { memset(a, 1, n); printf("%d", a[5]); }',
    }
    build = Edited(tmp_path, toolchain, sources, flags="-O2")
    assert build.assert_same() == (0, "1")
    assert build.assert_same(lambda build: size_of_function(build.folder / "program", "memset"))


def size_of_function(program, name):
    return next(line.split()[1] for line in ran("llvm-nm-22", "-S", program).splitlines() if line.endswith(f" {name}"))
