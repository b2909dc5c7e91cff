"""Object files, and the link-aware cost."""
