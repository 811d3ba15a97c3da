"""Peers in PyG and torchdiffeq: functions that return a `Work` for each form to try."""

import warnings

warnings.filterwarnings("ignore", "`torch.jit.script`")  # PyG calls it on import
