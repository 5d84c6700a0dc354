"""Audits of random number generators: what is wrong, how wrong, and whether it matters."""
