"""Simulated scans for `fdk demo` and `fdk bench`, and the timing of each stage."""
