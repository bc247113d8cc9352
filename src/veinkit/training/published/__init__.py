"""The published networks, and their training as finger classifiers."""
