"""Accuracy, speed and faithfulness benchmarks."""
