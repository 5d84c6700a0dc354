"""Imperfect N(0,1) and U(0,1) samplers, each with its law and its coupling to an exact one."""
