import pytest
from hypothesis import HealthCheck, settings

from endpoint import Endpoint
from support import Cli

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """Each test has its own working directory and home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home/state"))


@pytest.fixture
def cli():
    cli = Cli()
    yield cli
    cli.kill_all()


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint
