"""Peers in PyG and torchdiffeq: functions that return a `Work` for each form to try."""
