"""Classic chains, written as any user would write them."""
