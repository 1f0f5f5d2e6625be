"""Recorded files, turned into rows on the control period."""
