"""Line recognition: from a crop to its emissions. No other package runs a recognizer."""
