"""From a network's output to a forecast in the user's units."""
