"""Value types, stored formats and utilities that every other package may import."""
