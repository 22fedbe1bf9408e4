"""One handler for each operation, independent of HTTP and the command line."""
