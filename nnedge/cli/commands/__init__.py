"""One module per command, named after it. Each imports its work on use, to keep `--help` quick."""
