"""The two forecasts that need no circuit: sums of lagged inputs, and exponential smoothing."""
