"""Compilers' command lines."""
