"""The first guess that a network corrects."""
