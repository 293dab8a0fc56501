"""What one `fit` does."""
