"""Inference for the methods that are trained on the user's dataset."""
