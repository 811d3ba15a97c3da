"""Random processes that need no data."""
