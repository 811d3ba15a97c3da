"""Users' own tables, from the lines of a file to events or a graph."""
