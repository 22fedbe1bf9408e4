"""Finding tables, and dividing them into cells."""
