"""Episodes, and their Parquet store."""

from trimtab.data.episode import OPCODES, Episode, read_episodes, shared_features, trajectory_digest, write_episodes

__all__ = ["OPCODES", "Episode", "read_episodes", "shared_features", "trajectory_digest", "write_episodes"]
