"""A new user's first day: python -m tools.walk

It uses the `nnedge` and `python` on PATH. tools/check_install.sh runs it on a plain install, never as root.
"""

from contextlib import chdir
from tempfile import TemporaryDirectory

from tools.walk.commissioning import commission
from tools.walk.manual import follow_the_manual

for walk in (follow_the_manual, commission):
    with TemporaryDirectory() as folder, chdir(folder):
        walk()
