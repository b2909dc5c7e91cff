"""The limit on the stack holds for each entry by itself, and for each turn of a recursion."""

import pytest
from linking import CLANG, CORTEX_M, PRELUDE, functions, link

from trimtab.objects.demands import Demands
from trimtab.runtime.commands.command import parse
from trimtab.runtime.safeguards.comparison import Comparison

WITH_LTO = (f"{CORTEX_M} -flto", f"{CORTEX_M} -flto -flto-partition=max", f"{CLANG}thumbv7em-none-eabi -flto=thin")
FRAME = "volatile char bytes[{}]; touch(bytes); sink++;"
DECLARED = "#define KEEP __attribute__((noinline))\nextern volatile int sink; void touch(volatile char *);\n"


def excess(folder, plain_sources, sources, compiler=CORTEX_M, **options):
    plain = link(folder, compiler.partition(" -flto")[0], plain_sources)
    demands = Demands(Comparison.of(plain.linked, parse(["cc"]), (), (), None), plain.stack, None, 16, **options)
    assert demands.violation_in(demands.examine(plain.content)) is None
    found = demands.violation_in(demands.examine(link(folder, compiler, sources).content))
    return found and found.reason.partition(",")[0]


def system(first=100, second=600, handler=100, other_handler=600):
    """Two static tasks of one name, of which one also calls a deep function through a pointer, and two handlers."""
    task = (
        DECLARED
        + "extern void (*volatile hook)(void); static void task(void) {{ {} }} void (*volatile {})(void) = task;"
    )
    main = f"""
        extern void (*volatile first)(void), (*volatile second)(void);
        KEEP void deepest(void) {{ {FRAME.format(3000)} }}
        void (*volatile hook)(void) = deepest;
        void start(void) {{ for (;;) deepest(), sink = (int)first + (int)second + (int)hook; }}
        void tick(void) {{ {FRAME.format(handler)} }}
        void fault(void) {{ {FRAME.format(other_handler)} }}
        __attribute__((used)) const void *const vectors[] = {{(void *)0x20001000, start, tick, fault}};"""
    return {
        "main.c": PRELUDE + main,
        "first.c": task.format(FRAME.format(first), "first"),
        "second.c": task.format(FRAME.format(second), "second"),
    }


@pytest.mark.parametrize("compiler", WITH_LTO)
@pytest.mark.parametrize(
    ("frames", "grown"),
    [({}, None), ({"first": 300}, "task"), ({"second": 800}, "task"), ({"handler": 300, "other_handler": 8}, "tick")],
)
def test_a_shallow_entry_may_not_grow(tmp_path, compiler, frames, grown):
    reason = excess(tmp_path, system(), system(**frames), compiler)
    assert (reason and reason.partition(" takes")[0]) == (grown and f"the stack from {grown}")


def test_static_tasks_of_one_name_may_not_trade_their_stacks(tmp_path):
    assert "from task" in excess(tmp_path, system(), system(first=600, second=100))


def with_callback(frame, pointer="volatile"):
    source = f"""
        KEEP void callback(void) {{ {FRAME.format(2000)} }}
        static void (*{pointer} hook)(void) = callback;
        void (*volatile other)(void) = callback;
        KEEP void work(void) {{ {FRAME.format(frame)} }}
        void task(void) {{ work(); hook(); other(); sink++; }}
        void start(void) {{ sink = (int)task; }}"""
    return {"a.c": PRELUDE + source}


def test_a_deep_callback_does_not_hide_a_tasks_own_growth(tmp_path):
    assert excess(tmp_path, with_callback(100), with_callback(500)) == "the stack from task takes 400 more bytes"


def test_a_call_through_a_pointer_may_become_direct(tmp_path):
    assert excess(tmp_path, with_callback(100), with_callback(100, "const")) is None


def walking(walk=16, rare=400, leaf=600, step="KEEP"):
    source = f"""
        KEEP void leaf(void) {{ {FRAME.format(leaf)} }}
        KEEP void rare(void);
        KEEP void walk(void);
        static {step} void step(void) {{ {FRAME.format(8)} rare(); sink++; }}
        KEEP void walk(void) {{ {FRAME.format(walk)} if (sink) walk(); if (sink) rare(); leaf(); sink++; }}
        KEEP void rare(void) {{ {FRAME.format(rare)} if (sink) walk(); else step(); sink++; }}
        void start(void) {{ walk(); sink++; }}"""
    return {"a.c": PRELUDE + source}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rare": 200}, None),
        ({"walk": 24, "rare": 200}, "each turn of the recursion in walk takes 8 more bytes"),
        ({"rare": 392, "step": "inline __attribute__((always_inline))"}, None),
        ({"step": "inline __attribute__((always_inline))"}, "each turn of the recursion in rare takes 8 more bytes"),
    ],
)
def test_no_turn_of_a_recursion_grows_though_the_bound_does_not(tmp_path, changes, reason):
    assert excess(tmp_path, walking(), walking(leaf=400, **changes)) == reason


def test_a_turn_may_grow_where_that_is_allowed(tmp_path):
    assert excess(tmp_path, walking(), walking(walk=24, leaf=400), allows_unbounded_stack=True) is None


def test_a_tail_call_may_not_become_a_recursion(tmp_path):
    sources = {
        "a.c": PRELUDE
        + "KEEP void count(int n) { if (n) { sink = n; count(sink); } } void start(void) { count(sink); }"
    }
    plain, candidate = (
        sources | {"a.c": head + sources["a.c"]} for head in ("", '#pragma GCC optimize "no-optimize-sibling-calls"\n')
    )
    assert "each turn of the recursion in count" in excess(tmp_path, plain, candidate)


def test_no_frame_comes_to_be_of_unknown_size(tmp_path):
    plain, candidate = ({"a.S": functions(start="bl f; b .", f=body)} for body in ("bx lr", "mov sp, r0; bx lr"))
    assert excess(tmp_path, plain, candidate) == "the frame of f would be of unknown size"


def test_a_frame_of_unknown_size_may_be_inlined(tmp_path):
    source = "static {} void f(void) {{ char bytes[sink]; touch(bytes); }} void start(void) {{ f(); sink++; }}"
    plain, candidate = (
        {"a.c": PRELUDE + source.format(how)} for how in ("KEEP", "inline __attribute__((always_inline))")
    )
    assert excess(tmp_path, plain, candidate) is None
