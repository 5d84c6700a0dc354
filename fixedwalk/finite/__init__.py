"""Finite chains, the perturbation theorem, and its counterexamples."""
