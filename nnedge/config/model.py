"""The table [model]. What it leaves out comes from the data."""

from typing import Annotated, Literal

from pydantic import Field

from nnedge.config.section import Count, Number, Section

Seconds = Annotated[Number, Field(ge=0)]


class Model(Section):
    network: Literal["mlp", "rbf", "elman"] = "mlp"
    hidden: tuple[Count, ...] | None = None
    precision: Literal["float", "fixed"] = "float"

    # Dynamic processes only.
    order: Annotated[Count, Field(le=3)] | None = None  # lags in each path
    dead_time: dict[str, Seconds | dict[str, Seconds]] = {}  # noqa: RUF012  (by input, then by controlled tag)
    integrating: dict[str, Annotated[bool, Field(strict=True)]] = {}  # noqa: RUF012  (by controlled tag)
