"""The rules that keep what a check cannot see. Every kind of advice passes through them."""
