"""The search over inlining decisions, and the policy that learns from it.

A move flips one call, one caller's calls to a function, or all calls to a function, wherever they reach code that the
link keeps. Optimisation remarks name the calls, so that all other decisions stay as they were. Moves in unrelated
functions share one trial, and the atoms tell their effects apart. In an LTO link a model ranks the moves, and slices
sift them. Elsewhere a regression on earlier outcomes does, whose inputs include the policy's opinion. A move is tried
again only after the code around it has changed. When single moves run low, neighbouring ones are tried in small groups.
"""

from pathlib import Path

MODEL = Path(__file__).with_name("model.npz")
"""Of what a move saves in an LTO link."""
