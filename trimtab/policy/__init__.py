"""Feature preprocessing and inference in NumPy, shared by workers and the launcher."""
