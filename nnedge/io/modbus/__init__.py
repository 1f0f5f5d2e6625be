"""Modbus TCP and RTU: addresses, the `Port` that groups them into requests, and the wires under it."""
