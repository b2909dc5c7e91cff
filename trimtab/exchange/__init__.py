"""Files that leave a workspace or enter it: bundles for the launcher, and MLGO's formats."""
