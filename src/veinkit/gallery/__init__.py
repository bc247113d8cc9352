"""Enrolled subjects: encrypted storage, enrollment rules, search and access decisions."""
