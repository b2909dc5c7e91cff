"""A run from start to end, as functions from values to values. It works without Prefect."""
