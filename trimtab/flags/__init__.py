"""Compiler flags: their spaces, the searches over them, and the reduction of a winner."""
