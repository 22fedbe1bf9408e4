"""Training code for the built-in recognizer."""
