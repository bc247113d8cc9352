"""The HTTP service for a gallery, and the operator's page."""
