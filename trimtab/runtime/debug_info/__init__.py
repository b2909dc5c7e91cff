"""As much of DWARF as tells which source each address is from."""
