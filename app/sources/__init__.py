"""Input files: images, PDF and TIFF documents, `.npy` matrices and text lists."""
