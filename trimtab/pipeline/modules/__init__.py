"""The unit of all that is compiled without LTO, for a SOURCE and for --build alike."""
