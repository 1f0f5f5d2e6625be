"""Modbus TCP and RTU. pymodbus builds and parses the frames.

Its clients are not used: the TCP one passes each request to another thread, the serial one waits
on the wall clock, and neither says why it could not connect.
"""
