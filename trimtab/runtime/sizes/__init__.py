"""trimtab-size: what a linked file takes, and how that differs from another build."""
