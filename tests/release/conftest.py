"""The tours are taken once, on copies of the home of format 1."""

import pytest

from release import formats, tour
from release.worlds import World


@pytest.fixture(scope="session")
def new_world(tmp_path_factory):
    return lambda: World(formats.unpack(1, tmp_path_factory.mktemp("release")) / "home")


@pytest.fixture(scope="session")
def in_json(new_world):
    return tour.of_commands(new_world(), tour.COMMANDS, as_json=True)


@pytest.fixture(scope="session")
def on_the_web(new_world):
    return tour.of_routes(new_world())


@pytest.fixture(scope="session")
def slow_in_json(new_world):
    return tour.of_commands(new_world(), tour.SLOW_COMMANDS, as_json=True)
