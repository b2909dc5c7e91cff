"""Turn a build into self-contained modules."""
