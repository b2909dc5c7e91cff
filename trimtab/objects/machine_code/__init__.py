"""Read machine code for what it does to the stack and to the flow of control, one file for each processor."""
