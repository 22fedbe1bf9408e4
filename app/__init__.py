"""ctcd: the HTTP service and command line around `ctc_core`."""
