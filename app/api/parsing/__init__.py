"""Request bodies (JSON, multipart and raw), parsed into an input and its options."""
