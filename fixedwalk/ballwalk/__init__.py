"""The ball walk: its engine, its bodies and its proofs."""
