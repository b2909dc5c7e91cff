"""Decide, for today's objects, which variants a link takes and what of its rule holds."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from trimtab.runtime.builds.conditions import unmet_conditions
from trimtab.runtime.builds.findings import Findings, LinkedObject
from trimtab.runtime.builds.held_symbols import HeldSymbols
from trimtab.runtime.builds.link_words import as_the_linker_sees, collects_sections, values_given
from trimtab.runtime.builds.linker_scripts import script_files, script_of
from trimtab.runtime.builds.linking import LinkAdvice, Linking
from trimtab.runtime.builds.loaded import LinkInputs, Loaded
from trimtab.runtime.builds.lto_plugin import LtoPlugin, part_of
from trimtab.runtime.builds.object_edits import retained, with_own_copies, with_whole_strings
from trimtab.runtime.builds.recording import loaded_digest
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.builds.runtime_needs import pins_for_formats
from trimtab.runtime.builds.substitution import Substitution, archives_to_open, substitute
from trimtab.runtime.builds.survey import Survey
from trimtab.runtime.builds.variants import Variants
from trimtab.runtime.commands.command import SIZE_LEVELS, Option, words_of
from trimtab.runtime.commands.links import names_lld
from trimtab.runtime.files import digest
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.outlining.assembler import Outliner
from trimtab.runtime.published import Published
from trimtab.runtime.safeguards.changes import SMALL_LIBRARY, ChangeKind, Permit
from trimtab.runtime.safeguards.comparison import Comparison
from trimtab.runtime.safeguards.images import Loss
from trimtab.runtime.safeguards.kept import BEHAVIOUR, NO_ADVICE, NO_FLAGS, OUT_OF_LTO, PLACEMENT, Kept, in_force
from trimtab.runtime.safeguards.outlined_code import functions_left_alone, stub_out_of_reach
from trimtab.runtime.safeguards.permitted import Sieve, split_link_flags
from trimtab.runtime.safeguards.placed_code import reference_out_of_place
from trimtab.runtime.safeguards.placement import Script, users_sections
from trimtab.runtime.sizes.measure import loadable_of, source_name

_COLLECTS, _USES_LLD = "--gc-sections", "-fuse-ld=lld"
_IN_A_CLOSED_ARCHIVE = Kept(NO_FLAGS, PLACEMENT, "the link must see it as a member of its archive")


class LinkPlan:
    def __init__(
        self,
        linking: Linking,
        options: Sequence[Option],
        plain: LinkedFile,
        trace: str,
        result: Published,
        variants: Variants,
    ) -> None:
        """`plain` and `trace` are what the build's own `options` give."""
        self._linking, self._options, self._result, self._variants = linking, options, result, variants
        command = linking.command
        script_text = script_of(command, [linking.compiler.path, *words_of(options)])
        self._is_image, wrapped = bool(script_text), values_given(options, "wrap")
        script, level = Script(script_text, str(Path.cwd())), command.last(r"-O.*")
        self._inputs = LinkInputs(options, trace, variants, script)
        held = HeldSymbols(
            self.objects, plain, script if self._is_image else None, build_collects=collects_sections(options)
        )
        self._placed_functions = held.functions
        self._survey = survey = Survey(
            self._inputs, plain, script, wrapped, result.keep, level, held, is_image=self._is_image
        )
        self._opened = archives_to_open(self._inputs, survey, options)
        opened = {archive.path for archive in self._opened}
        self._replaceable = [one for one in self.objects if not one.member or one.path in opened]
        for one in self.objects:
            if one.record and one.member and one.path not in opened:
                survey.reasons[one].append(_IN_A_CLOSED_ARCHIVE)
        self._blamed: dict[Loaded, Kept] = {}

        self.unmet = unmet_conditions(survey, self._inputs, command, options, linking.compiler)
        heeds_behaviour = BEHAVIOUR not in result.lifted
        self._permit = Permit(result.allowed, self.unmet if heeds_behaviour else ())
        self.sieve = Sieve(self._permit)
        self._placed = {source_name(symbol.name) for one in self.objects for symbol in survey.placed_symbols(one)}
        natives = (one.native for one in self.objects if one.record and one.native)
        self._sections = {elf.names[index] for elf in natives for index, _ in users_sections(elf)}
        self._marks = survey.marks()
        comparison = Comparison.of(
            plain, command, self._sections, self._marks, self._placed if self._is_image else None
        )
        self.comparison = comparison.without_regard_to(result.lifted)
        self._kept = self._find_kept()

    @property
    def objects(self) -> Sequence[Loaded]:
        return self._inputs.objects

    @property
    def _uses_lld(self) -> bool:
        return names_lld(self._linking.command) or "LLD" in self._linking.compiler.version

    def why_no_rule_holds(self, rule: Rule) -> str | None:
        """With clang, all the rest depends on lld."""
        is_refused = _USES_LLD in rule.link_flags and not self._permit.admits(ChangeKind.FLAG, _USES_LLD)
        return self.unmet["lld"] if is_refused else None

    def _find_kept(self) -> dict[Loaded, Kept]:
        lifted, kept = self._result.lifted, dict(self._blamed)
        for one, reasons in self._survey.reasons.items():
            if found := in_force([*reasons, *self._unadmitted(one), *filter(None, [kept.get(one)])], lifted):
                kept[one] = found
        if freezing := self._freezing(kept):
            for one in (one for one in self.objects if one.record):
                extent = NO_FLAGS if one.is_in_own_lto else OUT_OF_LTO
                if one not in kept or kept[one].extent < extent:
                    kept[one] = _frozen_by(freezing, kept[freezing], extent)
        while BEHAVIOUR not in lifted:
            in_added_lto = {one for one in self.objects if self._joins_lto(one, kept)}
            if not (found_now := dict(self._survey.with_namesake_constructors(in_added_lto))):
                break
            kept |= found_now
        return kept

    def _unadmitted(self, one: Loaded) -> list[Kept]:
        """A compile cannot know whether the conditions of its flags hold."""
        flags = one.record.flags if one.record else ()
        unconditional = Permit(self._permit.allowed)
        refused = [
            f for f in flags if unconditional.admits(ChangeKind.FLAG, f) and not self._permit.admits(ChangeKind.FLAG, f)
        ]
        return [Kept(NO_FLAGS, BEHAVIOUR, f"the program no longer allows {flag}") for flag in refused]

    def _freezing(self, kept: Mapping[Loaded, Kept]) -> Loaded | None:
        """An object in the build's own LTO that no advice may reach."""
        return next((one for one, why in kept.items() if one.is_in_own_lto and why.extent == NO_ADVICE), None)

    @staticmethod
    def _takes_variant(one: Loaded, kept: Mapping[Loaded, Kept]) -> bool:
        if not (one.record and one.record.variant):
            return False
        adds_lto = one.record.variant_is_for_lto and not one.record.has_own_lto
        return one not in kept or (kept[one].extent == OUT_OF_LTO and not adds_lto)

    def _joins_lto(self, one: Loaded, kept: Mapping[Loaded, Kept]) -> bool:
        is_for_lto = one.record is not None and one.record.variant_is_for_lto
        return is_for_lto and not one.is_in_own_lto and self._takes_variant(one, kept)

    def variants_taken(self) -> dict[str, bool]:
        """By source."""
        return {one.record.source: self._takes_variant(one, self._kept) for one in self.objects if one.record}

    @property
    def _changed_placed_functions(self) -> set[str]:
        """With placement lifted, a run only measures what the usual flags give by hand."""
        functions = {} if PLACEMENT in self._result.lifted else self._placed_functions
        return {name for name, one in functions.items() if self._takes_variant(one, self._kept)}

    def loss_in(self, linked: LinkedFile) -> Loss | None:
        """It was linked with `advice`."""
        placed = self._changed_placed_functions
        out_of_place = reference_out_of_place(linked, self._survey.plain, placed) if placed else None
        return out_of_place or stub_out_of_reach(linked) or self.comparison.loss_in(linked)

    def blame(self, loss: Loss, *, is_late: bool) -> bool:
        """Keep the files that may have caused it, a step further. False if there are none.

        With nothing else to blame, or few attempts left, no file is held by its symbols alone any longer.
        """
        kept, blamed = self._kept, {}
        reason = f"with other code for it, {loss.reason}"
        for one in self._survey.definers(loss.symbols):
            if self._joins_lto(one, kept):
                blamed[one] = Kept(OUT_OF_LTO, PLACEMENT, f"with LTO, {loss.reason}")
            elif self._takes_variant(one, kept):
                blamed[one] = Kept(NO_FLAGS, PLACEMENT, reason)
            elif one.is_in_own_lto and not self._freezing(kept):
                blamed[one] = Kept(NO_ADVICE, PLACEMENT, reason)
        for one, symbols in self._survey.held.items() if is_late or not blamed else ():
            if self._takes_variant(one, kept):
                blamed[one] = Kept(NO_FLAGS, PLACEMENT, f"it places or marks {symbols[0].name}, and {loss.reason}")
        self._blamed |= blamed
        self._kept = self._find_kept()
        return bool(blamed)

    def advice(self, rule: Rule) -> LinkAdvice:
        kept, is_bare = self._kept, self._linking.is_bare
        flags, lto = list(self.sieve.link_flags(rule.link_flags, self._level_with_pins, is_bare=is_bare)), rule.lto
        if self._freezing(kept):
            _, for_the_linker = split_link_flags(flags, is_bare=is_bare)
            words = [part for word in for_the_linker for part in word.split(" ")]
            flags, lto = [*(flag for flag in flags if flag == _USES_LLD), *self._linking.for_the_linker(words)], None
        if lto:
            lto = dataclasses.replace(lto, generation=self.sieve.generation(lto.generation))
        return LinkAdvice(
            [*self._safeguarding_flags(rule), *flags],
            lto,
            self._result.advisor_of_links() if lto and lto.has_policy else None,
            self._plugin(rule),
            keeps_relocations=bool(self._changed_placed_functions),
            outliner=self._outliner(rule),
        )

    def _outliner(self, rule: Rule) -> Outliner | None:
        kept = self._kept
        in_lto = [one for one in self.objects if one.is_in_own_lto or self._joins_lto(one, kept)]
        compiler = next((one.record.argv[0] for one in in_lto if one.record), None)
        if not (rule.outlines and compiler) or self._freezing(kept) or not self.sieve.admits_outlining():
            return None
        of_kept_files = {source_name(symbol.name) for one in in_lto if one in kept for symbol in one.defined}
        # The stubs share a section, so those of dead code would stay, with all that they call.
        defined = (symbol.name for one in in_lto if not one.is_in_own_lto for symbol in one.defined)
        dead = {name for name in defined if name not in self._survey.present and "." not in name}
        left_alone = functions_left_alone(self._survey.plain).union(
            self._placed, of_kept_files, dead, rule.hot_functions
        )
        return Outliner(part_of(compiler, "-print-prog-name=as"), sorted(left_alone))

    def _plugin(self, rule: Rule) -> LtoPlugin | None:
        joining = (one.record for one in self.objects if one.record and self._joins_lto(one, self._kept))
        record = next((record for record in joining if record.toolchain.lto_is_the_drivers), None)
        if not (record and self._linking.is_bare):
            return None
        flags = self.sieve.flags(rule.plugin_flags, self._level_with_pins)
        return LtoPlugin(record.argv[0], [*self._for_the_drivers_lto(), *flags])

    def _safeguarding_flags(self, rule: Rule) -> list[str]:
        kept = self._kept
        for_lto = self._for_lto() if any(self._joins_lto(one, kept) for one in self.objects) else []
        for_formats = self._linking.for_the_linker(
            pins_for_formats(self._survey) if SMALL_LIBRARY in rule.link_flags else []
        )
        return [*for_lto, *(self._for_collection() if _COLLECTS in rule.link_flags else []), *for_formats]

    @property
    def _level_with_pins(self) -> str:
        """Of the compiles' own levels, one that is not for size, if there is any."""
        levels = {one.record.optimisation.partition(" ")[0] for one in self.objects if one.record}
        return min(levels.difference(SIZE_LEVELS), default="-Os")

    def _for_the_drivers_lto(self) -> list[str]:
        """GCC's link takes the target's options from the objects, and would choose other libraries by them."""
        flags = words_of(tuple(option) for option in self._survey.options_for_lto if not option[0].startswith("-m"))
        has_sections = all(one.record.has_section_flags for one in self.objects if one.record)
        return [*flags, *["-ffunction-sections", "-fdata-sections"] * has_sections]

    def _for_lto(self) -> list[str]:
        if all(one.record.toolchain.lto_is_the_drivers for one in self.objects if one.record):
            flags = [] if self._linking.is_bare else self._for_the_drivers_lto()
        else:
            names = (option[-1].removeprefix("-mllvm=") for option in self._survey.options_for_lto)
            # lld wraps a call that LTO adds, as for a division, only if it knows the symbol beforehand.
            wrapped = (name for name in self._survey.wrapped if f"__wrap_{name}" in self._survey.present)
            words = [*(f"-mllvm={name}" for name in names), *(f"--undefined={name}" for name in wrapped)]
            flags = self._linking.for_the_linker(words)
        placed = self._survey.roots() if PLACEMENT in self._result.lifted else self._survey.held_names()
        return [*flags, *self._pins(self._survey.hooks() | placed)]

    def _for_collection(self) -> list[str]:
        return self._pins(self._survey.roots())

    def _pins(self, symbols: set[str]) -> list[str]:
        return self._linking.for_the_linker([f"--undefined={name}" for name in sorted(symbols) if self._is_image])

    def substitution(self, rule: Rule, folder: Path) -> Substitution:
        kept, contents = self._kept, {}
        build_collects = collects_sections(self._options)
        collects = build_collects or _COLLECTS in rule.link_flags
        retains = collects and self.comparison.behaviour is not None
        is_for_lld = self._uses_lld or _USES_LLD in rule.link_flags
        for one in self._replaceable:
            if one.record and one.record.variant and self._takes_variant(one, kept):
                contents[one] = self._variants.read(one.record.variant)
            elif retains and not self._survey.is_named_by_script(one):
                contents[one] = retained(one, self._survey, build_collects=build_collects, is_for_lld=is_for_lld)
            elif not self._survey.is_named_by_script(one):
                contents[one] = one.content
        if build_collects and is_for_lld and not self._uses_lld:
            marking = (one for one in contents if one.record and one.record.has_marks and not one.is_in_own_lto)
            contents |= {
                one: with_whole_strings(contents[one]) for one in marking if not self._takes_variant(one, kept)
            }
        winners = set[str]()
        for one in (one for one in contents if self._keeps_its_inline_functions(one, kept)):
            contents[one] = with_own_copies(contents[one], one.inline_functions - winners)
            winners |= one.inline_functions
        return substitute(self._options, contents, self._opened, folder)

    def _keeps_its_inline_functions(self, one: Loaded, kept: Mapping[Loaded, Kept]) -> bool:
        """Another file's advised copy would otherwise run in their place. One for another processor must not win."""
        is_usual = one.record and one.record.target == self._survey.usual_target and not one.is_in_own_lto
        return bool(is_usual) and one in kept and kept[one].extent == NO_ADVICE

    def findings(self) -> Findings:
        survey = self._survey

        def linked(one: Loaded) -> LinkedObject:
            assert one.record
            return LinkedObject(
                digest=digest(one.content),
                record=one.record,
                reasons=survey.reasons[one],
                kept=self._kept.get(one),
                names=sorted({source_name(symbol.name) for symbol in one.defined}),
                size=loadable_of(one.native) if one.native else 0,
                loaded=loaded_digest(one.native) if one.native else None,
            )

        in_own_lto = [(one, why) for one, reasons in survey.reasons.items() for why in reasons if one.is_in_own_lto]
        own_words = self._linking.without_outputs(self._options)
        return Findings(
            objects=[linked(one) for one in self.objects if one.record],
            partial_links=self._inputs.partial_links,
            strangers=sorted({one.name for one in self.objects if not one.record}),
            freezing=[_frozen_by(one, why, NO_ADVICE) for one, why in in_own_lto if why.extent == NO_ADVICE],
            unmet=self.unmet,
            plain_size=loadable_of(survey.plain.elf),
            is_image=self._is_image,
            placed=sorted(self._placed),
            sections=sorted(self._sections),
            marks=sorted(self._marks),
            has_constructors=any(one.record for one in survey.constructors),
            for_lto=self._for_lto(),
            for_collection=self._for_collection(),
            for_small_library=pins_for_formats(survey),
            words=words_of(own_words),
            reads=sorted(map(str, {*self._inputs.files, *script_files(list(map(as_the_linker_sees, own_words)))})),
        )


def _frozen_by(one: Loaded, why: Kept, extent: int) -> Kept:
    return Kept(extent, why.cause, f"the build's own LTO stays as it is, since it has {one.name}, and {why.reason}")
