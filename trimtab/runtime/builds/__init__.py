"""The launcher's part in a whole build: recording it, and applying a result of --build to its compiles and links."""
