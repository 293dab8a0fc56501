"""Twenty public forecasting tasks, beside Chronos-2 and other peers."""
