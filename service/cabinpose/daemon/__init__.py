"""The running service: the frame loop, and everything that serves or watches it."""
