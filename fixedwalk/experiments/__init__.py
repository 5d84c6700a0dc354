"""Measurements: trace, couple, sample, required_bits and sweep."""
