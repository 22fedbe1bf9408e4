"""Extraction of a PDF page's visible text. It calls PDFium, so it runs only in a child process."""
