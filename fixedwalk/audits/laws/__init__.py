"""The ideal laws that a source can be compared with."""
