"""A network's attention, gates and selection weights."""
