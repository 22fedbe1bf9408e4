"""The regression check of the image pipeline: accuracy, CPU time and inference passes."""
