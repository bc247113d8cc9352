"""Image processing: decoding, segmentation, unwrapping, inpainting, enhancement and quality assessment."""
