"""Static data with labels, cut into a sequence of tasks."""
