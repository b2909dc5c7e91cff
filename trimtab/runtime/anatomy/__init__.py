"""Where the bytes of a linked file are, where they come from, and why they are there."""
