"""Turning a user's step into a program."""
