"""The stages of a run, each a function of the run's state."""
