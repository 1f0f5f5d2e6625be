"""Modbus TCP and RTU. pymodbus builds the requests and checksums.

Its clients are not used: the TCP one passes each request to another thread, the serial one waits
on the wall clock, and neither says why it could not connect.
"""
