"""Accuracy and speed studies. Each module prints tables that docs/results.md shows."""
