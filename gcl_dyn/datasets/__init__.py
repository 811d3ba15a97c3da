"""Readers of public graph formats."""

from ._planetoid import read_planetoid

__all__ = ["read_planetoid"]
