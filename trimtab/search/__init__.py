"""The link-aware cost, and the search over single decisions."""
