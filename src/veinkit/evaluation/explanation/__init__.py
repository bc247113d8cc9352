"""Attribution of a score to image regions."""
