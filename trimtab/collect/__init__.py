"""Compile modules under an advisor and keep the episodes."""
