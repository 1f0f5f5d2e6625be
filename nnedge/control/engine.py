"""What a law, its model and its learner offer together, whatever the kind of process."""

from typing import Protocol, runtime_checkable

from nnedge.archive import State
from nnedge.records import Array, Decision, Event, Progress, Recording, Sample, Situation, Training


class Engine(Protocol):
    """Two threads may use one engine: one calls `observe` and `decide`, the other `learn` and `state`.

    Neither waits for the other. Samples cross in a bounded queue, and weights as one immutable snapshot.
    """

    @property
    def ready(self) -> bool:
        """Whether it can decide: it was fitted or restored, or its law needs no model."""

    def fit(self, recording: Recording, progress: Progress) -> Training:
        """Learn from a history, or raise InputError saying why it cannot support control."""

    def forecast(self, recording: Recording) -> Array:
        """The controlled values that the regulator's model expects, row by row."""

    def observe(self, sample: Sample) -> None:
        """Take a finished row. It comes before the next `decide`, in every mode."""

    def decide(self, situation: Situation) -> Decision:
        """Choose moves within `range`, and within `max_step` of `situation.applied`.

        The moves may never be applied, as in shadow mode. An engine believes only what samples and
        `situation.applied` tell it, so nothing winds up meanwhile.
        """

    def learn(self) -> list[Event]:
        """One round of online learning, bounded by work. Cheap when there is nothing to learn."""

    def state(self) -> State:
        """All that a restart needs: the regulator, the learner and the sample buffer."""

    def restore(self, state: State) -> None:
        """Go on from `state`, which was saved with the same tags, law and [model] table."""


@runtime_checkable
class KnowsJumps(Protocol):
    """An engine that knows how far a true reading may go in one period."""

    @property
    def dv_jumps(self) -> list[float]:
        """Each DV's largest change from one row of the history to the next."""

    @property
    def steepness(self) -> Array:
        """(CVs, MVs): the largest change in one period that a unit step causes, or zero if it is unknown."""
