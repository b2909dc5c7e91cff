"""The folder that is carried from run to run: its lock, its published results, and rollback."""
