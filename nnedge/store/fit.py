"""Whether a stored model still fits plant.toml."""

from collections.abc import Iterator, Sequence
from typing import Any

from nnedge.archive import State
from nnedge.config import Plant
from nnedge.records import Path

LEAST_SHARED = 0.2  # of what a tag covered in the history: so much must lie within a new range
MOST_MISREAD = 0.25  # of that too: a conversion that shifts its numbers further is no mere calibration
MOST_WIDENED = 20  # times: an actuator's range that grows more has gone to another scale


def shape_of(plant: Plant) -> dict[str, Any]:
    """What a model depends on, by its name in plant.toml."""
    return {
        "process.kind": plant.process.kind,
        "process.period": plant.process.period if plant.process.kind == "dynamic" else None,
        "controlled": [name + " (sampled)" * (name in plant.sampled) for name in plant.controlled],
        "manipulated": list(plant.manipulated),
        "disturbances": [name + " (observed)" * (name in plant.observed) for name in plant.disturbances],
        "control.law": plant.control.law,
        "model.network": plant.model.network,
        "model.precision": plant.model.precision,
        "scales": {name: {"unit": tag.unit, "range": tag.range} for name, tag in plant.tags.items()},
    }


def conversions_of(plant: Plant) -> dict[str, list[Any]]:
    """How each tag's raw value becomes an engineering one, where plant.toml has an address to say it of."""
    return {name: [tag.scale, tag.offset, tag.address] for name, tag in plant.tags.items() if tag.address}


def differences(
    then: dict[str, Any], conversions: dict[str, Any], paths: Sequence[Path], state: State, plant: Plant
) -> Iterator[str]:
    """How plant.toml has changed so that a model no longer describes its process."""
    now = shape_of(plant)
    if changed := [key for key in then if key != "scales" and then[key] != now[key]]:
        changed = changed[:1] if changed[0] == "process.kind" else changed  # only one kind has a period
        yield from (f"{key} was {then[key]!r} and is now {now[key]!r}" for key in changed)
        return
    history = _history(state, plant)
    # Limits may be edited and a unit added, but numbers on another scale would be misread.
    for name, tag in plant.tags.items():
        unit, (low, high) = then["scales"][name]["unit"], then["scales"][name]["range"]
        if unit and tag.unit and unit != tag.unit:
            yield f"the unit of {name} was {unit!r} and is now {tag.unit!r}"
        least, most = history.get(name, (low, high))
        scale, offset, *address = conversions.get(name, (tag.scale, tag.offset))  # older models lack the last
        misread = max(abs((end - offset) / scale * tag.scale + tag.offset - end) for end in (least, most))
        converted = (scale, offset) != (tag.scale, tag.offset)
        if converted and address == [tag.address] and misread > MOST_MISREAD * (most - least):
            was, is_now = f"{scale:g} and {offset:g}", f"{tag.scale:g} and {tag.offset:g}"
            yield f"the scale and offset of {name} were {was} and are now {is_now}, which is another scale"
            continue
        if (low, high) == tag.range:
            continue
        edit = f"the range of {name} was {low:g} to {high:g} and is now {tag.range[0]:g} to {tag.range[1]:g}"
        shared = min(most, tag.range[1]) - max(least, tag.range[0])
        if shared <= 0 < most - least or (name in history and shared < LEAST_SHARED * (most - least)):
            yield f"{edit}, which leaves out its history, {least:.4g} to {most:.4g}"
        elif converted or (name in plant.manipulated and tag.span > MOST_WIDENED * (high - low)):
            yield f"{edit}, which is another scale"
    for path in paths:
        move = plant.manipulated.get(path.source)
        if move and move.gain_sign.get(path.target, 0) * path.gain < 0:
            yield f"its gain from {path.source} to {path.target} is {path.gain:+.3g}, against gain_sign"


def _history(state: State, plant: Plant) -> dict[str, tuple[float, float]]:
    """The lowest and the highest value of each tag in the history, as far as the model keeps them."""
    if plant.process.kind == "dynamic":
        names = [*plant.manipulated, *plant.disturbances, *plant.controlled]
        ends = state["trained"]["first"]["seen"]
    else:
        names, region = [*plant.disturbances, *plant.manipulated], state["regulator"]["region"]
        ends = region["centre"] + region["extent"][:, : len(names)] / region["axes"].diagonal()
    spans = zip(names, map(tuple, ends.T.tolist()), strict=True)
    return {name: span for name, span in spans if name not in plant.observed}  # of those, it has the loads
