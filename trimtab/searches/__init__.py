"""The searches. Each package proposes advice of one kind, and none imports another."""
