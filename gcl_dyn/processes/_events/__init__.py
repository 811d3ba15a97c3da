"""Streams of timed events, and the processes that they make."""
