"""Episodes, best trajectories and training data, and their files."""
