"""Code generation in an LTO link: settings for all functions, and attributes for each."""
