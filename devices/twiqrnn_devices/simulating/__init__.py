"""Running circuits in this process, on Aer and on default.mixed."""
