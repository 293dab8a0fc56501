"""Plain torch layers that several networks use."""
