"""What the experiments need to know of each kind of chain, beyond its engine."""
