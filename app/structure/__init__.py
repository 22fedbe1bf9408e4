"""From a page's recognized lines to its blocks: headings, paragraphs, lists and tables."""
