"""The questions that a compiler can ask, one file each."""
