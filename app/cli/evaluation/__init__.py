"""The implementation of `ctcd eval`: datasets, the grid, metrics, tables and the report."""
