"""Neural networks, as thin wrappers of the C kernel."""
