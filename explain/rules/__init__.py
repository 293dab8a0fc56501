"""Plain rules that describe a model near one forecast."""
