"""The search for the widths that a run needs."""
