"""The two file formats and their migrations."""
