"""Chains on simulated machines, beside their ideal twins."""
