"""A measurement at every point of a grid of settings."""
