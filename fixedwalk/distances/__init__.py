"""Distances between laws (Prohorov, Ky Fan, Lévy, total variation) and confidence limits."""
