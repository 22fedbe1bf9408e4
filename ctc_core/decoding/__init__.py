"""`decode`, `decode_batch` and `Stream`, which combine the searches, the guides and the scoring."""
