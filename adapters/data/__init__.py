"""From TimeSeries to batches of windows."""
