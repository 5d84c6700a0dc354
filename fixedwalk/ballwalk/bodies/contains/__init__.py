"""Deciding whether a point lies in a body: a fast filter, and exact rationals behind it."""
