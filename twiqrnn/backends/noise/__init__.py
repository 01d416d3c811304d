"""A chip's calibration as a channel for the exact engine."""
