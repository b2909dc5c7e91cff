"""The search over register allocation: priority and eviction."""
