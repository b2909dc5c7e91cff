"""The flags that `optimize` tries on modules, in the order of their promise."""

from trimtab.runtime.commands.command import is_level
from trimtab.runtime.files import read_json
from trimtab.searches.flags.auto import PRIORS, Prior
from trimtab.searches.flags.space import FlagSpace
from trimtab.searches.space import Setting, Space

_UNKNOWN = Prior(0.0, 0.0)


def settings_of(space: FlagSpace) -> Space:
    """An option's value is likely if it gained most on other code, on average."""
    priors = {flag: Prior(*numbers) for flag, numbers in read_json(PRIORS)["flags"].items()}
    levels, others = list[Setting](), list[Setting]()
    for option in space.options:
        flags = [option.flags[choice] for choice in option.probes]
        gaining = (flag for flag in flags if priors.get(flag, _UNKNOWN).mean > 0 or flag in space.start)
        likely = max(gaining, key=lambda flag: priors.get(flag, _UNKNOWN).mean, default=None)
        own = levels if is_level(option.flags[0]) else others
        own += [Setting(flag, is_likely=flag == likely, is_flag=True) for flag in flags]
    promising = [one for one in others if priors.get(one.text, _UNKNOWN).upside]
    promising.sort(key=lambda one: -priors[one.text].upside)
    return Space((*levels, *promising), tuple(one for one in others if one.text not in priors))
