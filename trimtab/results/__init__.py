"""The workspace and what it holds: best trajectories, published results, reports."""
