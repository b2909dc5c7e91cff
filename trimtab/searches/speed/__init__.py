"""The search for the functions that must keep the build's own level."""
