"""A run with --build: it works on the programs that the user ships, through their own build command."""
