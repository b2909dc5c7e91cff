"""The stages of a flag search."""
