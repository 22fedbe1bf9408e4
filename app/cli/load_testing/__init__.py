"""The implementation of `ctcd load`: workloads, the HTTP client, the runner and summaries."""
