"""Record and evaluate the user's own --build command."""
