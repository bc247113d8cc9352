"""Training of the default method on synthetic fingers, and its fine-tuning on real ones."""
