"""Code that several commands share: flags, input files, the in-process service and output."""
