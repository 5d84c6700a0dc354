"""The perturbation theorem, finite chains, the counterexamples and the proved bound."""
