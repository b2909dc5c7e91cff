"""An advised compile, and the launcher. It needs the standard library alone, and NumPy only to run a policy."""
