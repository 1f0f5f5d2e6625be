"""The scan loop and its threads."""
