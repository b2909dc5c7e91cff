"""Run compilers and linkers, and read what they produce."""
