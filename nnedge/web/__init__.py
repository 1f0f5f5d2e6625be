"""The operator's page, its HTTP API and metrics. The server has a process of its own."""
