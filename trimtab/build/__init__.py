"""The user's build: its compiles as units, its link and its check."""
