"""An outliner for the assembly that GCC's LTO writes. Code that repeats becomes one *stub*, which its places call."""
