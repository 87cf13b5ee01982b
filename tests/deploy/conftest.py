import pytest

from tests.deploy import tools


@pytest.fixture(scope="session", autouse=True)
def _installed_tools():
    """In a fixture, where a slow download does not count toward a test's timeout."""
    tools.installed()
