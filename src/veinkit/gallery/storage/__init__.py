"""The encrypted database of a gallery."""
