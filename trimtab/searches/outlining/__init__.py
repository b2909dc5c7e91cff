"""The search that has GCC's code outlined."""
