"""Peers that need no PyTorch: functions that return a `Work` for each form to try."""
