"""The template families and the controls: strategy source, read as text and never imported."""

from importlib.resources import files

__all__ = ["control_sources", "template_sources"]


def template_sources() -> dict[str, str]:
    """Each family's source, by name."""
    return _sources("templates")


def control_sources() -> dict[str, str]:
    """Sources with no skill, which every measure of skill must put in their place."""
    return _sources("controls")


def _sources(folder: str) -> dict[str, str]:
    found = sorted(files(__name__).joinpath(folder).iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".py"): file.read_text(encoding="utf-8")
        for file in found
        if file.name.endswith(".py")
    }
