"""Layout analysis: from quads and rules to blocks of rows, in reading order."""
