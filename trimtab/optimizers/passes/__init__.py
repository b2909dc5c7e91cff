"""Choosing by function: which passes each gets, and which attributes."""
