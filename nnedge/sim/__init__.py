"""Simulated plants, and a PLC that serves them."""
