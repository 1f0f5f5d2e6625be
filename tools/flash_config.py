#!/usr/bin/env python3
"""`nnedge flash` as a script: tools/flash_config.py plant.toml [--dry-run]"""

import sys

from nnedge.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "flash")
    main()
