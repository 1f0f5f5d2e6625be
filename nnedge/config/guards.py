"""The table [guards]."""

from nnedge.config.section import Count, Positive, Section


class Guards(Section):
    bad_steps: Count = 10  # bad control steps in a row before the safe values go out
    stale_after: Positive = 2.0  # seconds that `alive` may stand still
    actuator_time: Positive = 3.0  # seconds that an actuator may take to start following
    response: bool = True  # trip when the process does not respond
