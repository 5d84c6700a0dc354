"""Convex bodies, their exact geometry and their files."""
