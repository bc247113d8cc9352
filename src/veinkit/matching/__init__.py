"""Compiled matchers that compare codes, and the calibration of their similarities."""
