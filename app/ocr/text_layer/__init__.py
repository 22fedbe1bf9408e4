"""From a PDF page's own characters to verified rows of emissions, like those of a recognizer."""
