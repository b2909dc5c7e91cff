"""The search over link options, which comes first in a run with --build."""
