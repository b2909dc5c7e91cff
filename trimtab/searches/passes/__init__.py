"""Choosing by function: which passes each gets, and which attributes.

A function's cost is its code, unwind data, tables and constants. A link is inlined once, and lld generates code from
that bitcode for each trial. A module's trials are whole compiles, since clang sets attributes first.
"""
