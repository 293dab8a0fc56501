"""Everything that knows Darts' internals."""
