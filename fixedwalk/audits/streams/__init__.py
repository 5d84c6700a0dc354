"""The audit of many streams together."""
