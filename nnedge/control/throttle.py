"""Keeps a learner from telling the operator the same thing at every step."""

from dataclasses import dataclass, field


@dataclass
class Throttle:
    """Allows each kind of event once in `quiet` samples. That pause grows by `growth` each time."""

    quiet: int
    growth: int = 1
    told: dict[str, tuple[int, int]] = field(default_factory=dict)  # when each is next due, and its pause

    def allows(self, kind: str, now: int) -> bool:
        due, pause = self.told.get(kind, (0, self.quiet))
        if now < due:
            return False
        self.told = self.told | {kind: (now + pause, self.growth * pause)}  # a saved state keeps the old one
        return True

    def clear(self) -> None:
        self.told = {}
