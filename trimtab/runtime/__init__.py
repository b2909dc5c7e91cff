"""An advised compile, and the launcher. It needs the standard library alone, and NumPy only to run a policy.

A bundle carries this package, so it keeps to Python 3.9.
"""
