"""The pipeline's work as Prefect tasks, and its progress as Prefect shows it."""
