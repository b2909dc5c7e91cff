"""The settings of an LTO link's code generator, which hold for all functions."""
