"""Holds `best` at its documented path."""
