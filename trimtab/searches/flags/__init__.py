"""The search over compiler flags."""
