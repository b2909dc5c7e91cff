"""Measure trials and collect episodes: on a pool or a cluster, in shards, behind the gate and within a budget."""
