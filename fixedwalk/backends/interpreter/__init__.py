"""The compiled interpreter: one kernel for every program, on one word or two."""
