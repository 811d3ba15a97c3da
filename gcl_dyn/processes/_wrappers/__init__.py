"""Processes that alter another one over time."""
