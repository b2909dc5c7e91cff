"""The table of changes holds all that a search can propose, and nothing else gets through."""

import pytest

from trimtab.build.link_options import OPTIONS
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.shipped import read_profiles
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.probe import locate, probe_once
from trimtab.runtime.safeguards.changes import NO_LINK_IS_SEEN, ChangeKind, Permit
from trimtab.runtime.safeguards.permitted import permitted_advice, split_link_flags
from trimtab.searches.flags import clang, gcc, gcc_settings
from trimtab.searches.flags.llvm_settings import SETTINGS
from trimtab.searches.passes import tweaks
from trimtab.searches.passes.gcc import gcc_tweaks
from trimtab.searches.space import TweakKind

KINDS = {
    TweakKind.ATTRIBUTE: ChangeKind.ATTRIBUTE,
    TweakKind.ADD: ChangeKind.LLVM_PASS,
    TweakKind.SKIP: ChangeKind.SKIPPED_PASS,
    TweakKind.PRIORITY: ChangeKind.PRIORITY,
}


def refused(permit, kind, words):
    return [word for word in words if not permit.admits(kind, word)]


def test_each_link_option_has_entries_and_one_with_a_price_needs_its_group():
    for name, option in OPTIONS.items():
        _, linker_words = split_link_flags(option.linker_flags, is_bare=True)
        for permit, is_refused in ((Permit([option.group]), False), (Permit(), bool(option.gives_up))):
            flags = refused(permit, ChangeKind.FLAG, (*option.compile_flags, *option.driver_flags))
            assert bool(flags + refused(permit, ChangeKind.LINKER_WORD, linker_words)) == is_refused, name


def test_llvms_settings_and_tweaks_have_entries():
    for setting in SETTINGS:
        assert not refused(
            Permit(), ChangeKind.LLVM_OPTION if setting.is_option else ChangeKind.LLVM_PASS, setting.words
        )
    assert [tweak for tweak in tweaks.TWEAKS if not Permit().admits(KINDS[tweak.kind], tweak.text)] == []


@pytest.mark.parametrize("name", ["clang-19", "clang-22"])
def test_what_needs_no_link_to_be_seen_has_entries_with_no_condition(name):
    alone, options = Permit(unmet=NO_LINK_IS_SEEN), clang.read_space(probe_once(locate(name)), (), "EM_X86_64").options
    assert len(options) > 50
    assert not refused(alone, ChangeKind.FLAG, [flag for option in options for flag in option.flags])
    for profile in read_profiles().values():
        assert not refused(alone, ChangeKind.LLVM_OPTION, profile.options) + refused(
            alone, ChangeKind.LLVM_PASS, profile.passes
        )


@pytest.mark.parametrize("name", ["gcc-11", "gcc-12", "arm-none-eabi-gcc"])
def test_gccs_flags_and_passes_have_entries(name):
    flags = [flag for option in gcc.read_space(name, (), (), 256).options for flag in option.flags]
    settings = gcc_settings.read_space(name, (), (), list, has_lto=True)
    flags += [setting.text for setting in (*settings.known, *settings.listed)]
    flags += [f"-fdisable-{tweak.text}=main" for tweak in gcc_tweaks(name, "-Os", list)]
    assert {"-fno-tree-pre", "-fdisable-tree-pre=main", "-flto-partition=one"} <= set(flags)
    assert not refused(Permit(), ChangeKind.FLAG, flags)


@pytest.mark.parametrize(
    "flag", ["-fipa-pta", "-fipa-icf", "-fnew-in-gcc-99", "--param=new-in-gcc-99=3", "-mllvm=-enable-gvn-hoist=1"]
)
def test_what_has_no_entry_is_off_whatever_is_allowed(flag):
    assert not Permit(["abi", "language", "unwinding", "diagnostics", "floating-point"]).admits(ChangeKind.FLAG, flag)


def test_allowing_unwinding_gives_up_no_hardening():
    flags = {flag for option in gcc.read_space("gcc", (), ["unwinding"], 256).options for flag in option.flags}
    assert "-fno-asynchronous-unwind-tables" in flags
    assert not [flag for flag in flags if "stack-protector" in flag or "stack-clash" in flag or "ssp" in flag]


def test_stored_advice_loses_only_what_has_no_entry():
    generation = CodeGeneration(added_passes={"newgvn": ("f",), "early-cse": ("f",)}, intervals="1-9")
    advice, left_out = permitted_advice(Advice(("-fipa-pta", "-fno-gcse"), generation=generation), (), "-Os")
    assert left_out == ["-fipa-pta", "newgvn"]
    assert (advice.flags, advice.generation) == (("-fno-gcse",), CodeGeneration(added_passes={"early-cse": ("f",)}))
