"""`blame`: the few parts of a machine whose widening makes it enough."""
