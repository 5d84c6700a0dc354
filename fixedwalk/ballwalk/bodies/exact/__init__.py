"""Geometry in exact rationals."""
