"""Trains and exports the networks in models/. See docs/training.md."""
