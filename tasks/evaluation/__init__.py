"""Metrics, intervals, thresholds and drift."""
