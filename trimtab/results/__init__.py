"""What the searches have found and measured, and its files."""
