"""Thin Prefect tasks over the stages in trimtab."""
