"""Which forecast is explained, and what it is compared with."""
