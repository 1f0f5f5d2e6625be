"""Process models: what the moves and disturbances do to the controlled tags."""
