"""The processes that serve the application: supervisor, worker and HTTP protocol."""
