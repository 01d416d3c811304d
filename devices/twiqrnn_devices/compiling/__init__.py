"""From programs to a chip's instructions: its calibration, its lines, and how long they take."""
