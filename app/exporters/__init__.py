"""Output formats for recognition results. `registry` lists them for HTTP and the CLI."""
