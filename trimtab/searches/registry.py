"""The searches that every unit is offered, in the order in which their advice builds on each other's."""

from trimtab.searches.allocation.allocation_search import AllocationSearch
from trimtab.searches.flags.settings_search import SettingsSearch
from trimtab.searches.inlining.call_search import CallSearch
from trimtab.searches.inlining.policy_search import PolicySearch
from trimtab.searches.outlining.outline_search import OutlineSearch
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.search import Search

SEARCHES: list[type[Search]] = [
    SettingsSearch,
    PolicySearch,
    CallSearch,
    TweakSearch,
    OutlineSearch,
    AllocationSearch,
]
