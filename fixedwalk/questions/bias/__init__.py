"""`bias`: whether a machine spoils the averages that a run computes."""
