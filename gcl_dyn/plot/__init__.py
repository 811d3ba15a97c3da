"""Figures. Each takes optional axes, returns them, and changes no global style."""
