"""The search over inlining decisions, and the policy that learns from it."""
