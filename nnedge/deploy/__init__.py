"""Putting a controller to work elsewhere: on a board, as an exported model, or as a service."""
