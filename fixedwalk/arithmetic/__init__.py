"""Formats, rounding, and the arithmetics that carry them out."""
