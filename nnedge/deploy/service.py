"""The systemd unit that runs one loop."""

import hashlib
import math
import os
import re
import shlex
import sys
from pathlib import Path

from nnedge.config import Plant
from nnedge.errors import InputError
from nnedge.io.layout import io_of, parts_of
from nnedge.io.line import BOOT_TIME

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
TimeoutStartSec={start}
TimeoutStopSec={stop}
Restart=always
RestartSec=2
# Status 2 is a mistake in plant.toml, which a restart cannot mend.
RestartPreventExitStatus=2
{pins}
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
_PINS = """
# A pin keeps its level when its process dies. This runs after every end, also after a kill.
RuntimeDirectory=%N
ExecStopPost={python} -P -m nnedge.io.pi
WatchdogSignal=SIGKILL
"""
_START = 80  # seconds to load Python and the model
_SLOWEST_SCAN = 10  # in time-outs: a scan makes several requests, and may reconnect first


def unit_name(plant_file: Path) -> str:
    """The words are for people. The digest of the whole path is what tells two loops apart."""
    name = plant_file.parent.name if plant_file.stem == "plant" else plant_file.stem
    digest = hashlib.sha256(os.fsencode(plant_file)).hexdigest()[:8]
    return "-".join(["nnedge", *re.findall(r"[A-Za-z0-9_]+", name[:100]), digest]) + ".service"


def unit_text(plant: Plant, plant_file: Path, state: Path, user: str, options: list[str]) -> str:
    """Both paths are absolute. `options` are passed on to `nnedge run`."""
    if user == "root" or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", user):
        raise InputError(f"--user {user!r}: name an ordinary user; the controller needs no privileges")
    devices = {table: io_of(part) for table, part in parts_of(plant).items()}
    for table, endpoint in {**devices, "publish": plant.publish}.items():
        if endpoint and endpoint.password_env:
            raise InputError(
                f"{table}.password_env: a service does not inherit your environment; use password_file"
            )
    has_pins = any(io.scheme == "pi" for io in devices.values())
    groups = ["dialout"] * any(io.is_serial for io in devices.values())
    groups += ["gpio"] * (has_pins and _is_group("gpio"))
    scan = BOOT_TIME + _SLOWEST_SCAN * max(1, *(io.timeout for io in devices.values()))
    connecting = max(io.time_to_connect - io.timeout for io in devices.values())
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
        groups=f"SupplementaryGroups={' '.join(groups)}\n" if groups else "",
        pins=_PINS.format(python=_quoted(sys.executable)) if has_pins else "",
        watchdog=math.ceil(scan + connecting * (len(devices) == 1)),  # several connect on their own threads
        stop=math.ceil(scan + connecting),
        start=math.ceil(_START + scan + connecting),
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


def _is_group(name: str) -> bool:
    """A unit that names a group which the system lacks does not start."""
    import grp

    return any(group.gr_name == name for group in grp.getgrall())


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w./-]+", word, re.ASCII):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'
