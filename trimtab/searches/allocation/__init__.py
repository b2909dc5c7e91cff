"""The search over register allocation: priority and eviction.

A best trajectory is held as its departures from the default, by question, so it keeps its meaning when an earlier
answer changes. Every answer passes through the problem's `make_legal`, which also bounds evictions.
"""
