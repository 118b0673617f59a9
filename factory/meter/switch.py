"""Turn a home's meter on, for good."""

import tomlkit

from assay.factory.home import SETTINGS, Home


def turn_on(home: Home) -> None:
    """The settings' file keeps its comments, and who may read it."""
    path = home.folder / SETTINGS
    path.touch()
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    document.setdefault("meter", tomlkit.table())["on"] = True
    (draft := path.with_suffix(".new")).touch(path.stat().st_mode & 0o777)
    draft.write_text(tomlkit.dumps(document).replace("# on = false\n", ""), encoding="utf-8")
    draft.replace(path)
    meter = home.settings.meter.model_copy(update={"on": True})
    home.settings = home.settings.model_copy(update={"meter": meter})
