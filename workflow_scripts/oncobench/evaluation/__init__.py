"""Metrics, intervals and comparisons, from tables alone."""
