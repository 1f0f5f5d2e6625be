"""One PID loop."""

from nnedge.config.control import Gains

DERIVATIVE_FILTER = 8  # the derivative time over its filter's lag


class Pid:
    """Standard form, with a setpoint weight, a filtered derivative of the reading and no windup."""

    def __init__(self, gains: Gains, period: float) -> None:
        self._gain, self._weight = gains.gain, gains.setpoint_weight
        self._reset, self._rate = gains.integral_time / period, gains.derivative_time / period
        self._smooth: float | None = None
        self._direct = self._bias = 0.0

    def restart(self) -> None:
        """Forget the last reading, which is too old to take a derivative from."""
        self._smooth = None

    def move(
        self, reading: float, setpoint: float, applied: float, in_charge: bool, feed: float = 0.0
    ) -> float:
        """The move that the loop wants, before limits.

        `applied` is where the actuator stands. If that was not this loop's doing, it goes on from there.
        """
        fresh = self._smooth is None
        smooth = reading if self._smooth is None else self._smooth
        slope = (reading - smooth) / (1 + self._rate / DERIVATIVE_FILTER)
        self._smooth = smooth + slope
        direct = self._gain * (self._weight * setpoint - reading - self._rate * slope) + feed
        if fresh:
            self._bias = applied - direct
        else:  # what a limit cut off the last move drains from the integral; what others did goes at once
            self._bias += (applied - self._direct - self._bias) / (max(self._reset, 1) if in_charge else 1)
        self._bias += self._gain * (setpoint - reading) / self._reset
        self._direct = direct
        return direct + self._bias
