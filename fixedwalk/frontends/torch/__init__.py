"""Steps that are written in PyTorch. They run natively only."""
