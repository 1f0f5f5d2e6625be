"""The systemd unit that runs one loop."""

import math
import os
import re
import shlex
import sys
import zlib
from pathlib import Path

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.io.link import io_of
from nnedge.io.serial_line import BOOT_TIME

_UNIT = """\
[Unit]
Description=nnedge process controller
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={command}
WorkingDirectory={folder}/
User={user}
{groups}
# The scan loop reports in. If it stops, the process is killed and started again.
WatchdogSec={watchdog}
TimeoutStopSec={watchdog}
Restart=always
RestartSec=2
# Status 2 is a mistake in plant.toml, which a restart cannot mend.
RestartPreventExitStatus=2

# Only the scan thread is real-time. The learner, the disk and the page keep normal priority.
CPUSchedulingPolicy=fifo
CPUSchedulingPriority=20
CPUSchedulingResetOnFork=yes
OOMScoreAdjust=-500

NoNewPrivileges=yes
ProtectSystem=full
ReadWritePaths={state}

[Install]
WantedBy=multi-user.target
"""
_SLOWEST_SCAN = 10  # in time-outs: a scan makes several requests, and may reconnect first


def unit_name(plant_file: Path) -> str:
    name = plant_file.parent.name if plant_file.stem == "plant" else plant_file.stem
    words = re.findall(r"[A-Za-z0-9_]+", name[:100])
    if not name.isascii():  # what a unit's name cannot hold must still tell two loops apart
        words.append(f"{zlib.crc32(os.fsencode(name)):08x}")
    return "-".join(["nnedge", *words]) + ".service"


def unit_text(plant: Plant, plant_file: Path, state: Path, user: str, options: list[str]) -> str:
    """Both paths are absolute. `options` are passed on to `nnedge run`."""
    if user == "root" or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", user):
        raise InputError(f"--user {user!r}: name an ordinary user; the controller needs no privileges")
    io = io_of(plant)
    if io.password_env:
        raise InputError("io.password_env: a service does not inherit your environment; use password_file")
    arguments = ["-P", "-m", "nnedge", "run", str(plant_file), "--state", str(state), *options]
    for text in (sys.executable, *arguments):
        if not text.isprintable():
            raise InputError(f"{text!r} holds a character that a unit file cannot; rename it")
    return _UNIT.format(
        command=" ".join(
            [_quoted(sys.executable), *(_quoted(word).replace("$", "$$") for word in arguments)]
        ),
        folder=str(plant_file.parent).replace("%", "%%"),
        user=user,
        groups="SupplementaryGroups=dialout\n" if io.is_serial else "",
        watchdog=math.ceil(BOOT_TIME + _SLOWEST_SCAN * max(io.timeout, 1)),
        state=_quoted(str(state)),
    )


def owner_of(path: Path) -> str | None:
    """None for root, and for a number with no name, as on files that were unpacked from another machine."""
    try:
        owner = path.owner()
    except KeyError:
        return None
    return None if owner == "root" else owner


def install_commands(unit: Path, state: Path, user: str) -> list[str]:
    commands = [
        f"sudo cp {shlex.quote(str(unit))} /etc/systemd/system/",
        "sudo systemctl daemon-reload",
        f"sudo systemctl enable --now {shlex.quote(unit.name)}",
    ]
    if owner_of(state) == user:
        return commands
    add_user = f"id {user} || sudo useradd --system {user}"
    return [add_user, f"sudo chown -R {user} {shlex.quote(str(state))}", *commands]


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w./-]+", word, re.ASCII):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'
