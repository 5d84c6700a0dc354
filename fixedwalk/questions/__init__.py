"""What users ask: bias, blame, required_bits, trace, couple, sample and sweep."""
