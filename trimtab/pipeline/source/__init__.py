"""Record and evaluate a SOURCE, with its --link."""
