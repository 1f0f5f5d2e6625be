"""What the tags of plant.toml are called in history files."""

from nnedge.config import Plant


def tag_columns(plant: Plant) -> dict[str, str]:
    return {name: tag.column or name for name, tag in plant.tags.items()}


def setpoint_columns(plant: Plant) -> dict[str, str]:
    return {name: tag.setpoint_column or f"{name} setpoint" for name, tag in plant.controlled.items()}


def as_text(heading: str) -> str:
    """Keep a spreadsheet from taking a heading for a formula."""
    return f"'{heading}" if heading.lstrip().startswith(("=", "+", "-", "@", "'")) else heading
