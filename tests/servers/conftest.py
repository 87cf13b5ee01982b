import pytest

from tests.deploy.tools import installed
from tests.servers.programs import SPECS


@pytest.fixture(scope="session", autouse=True)
def _installed_programs():
    """In a fixture, where a slow download does not count toward a test's timeout."""
    installed(SPECS)
