"""Holds `episode` at its documented path."""
