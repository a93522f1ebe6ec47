import os

import pytest
from hypothesis import HealthCheck, settings

import servers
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


def _server_fixtures(server_class):
    """One private server for a worker's whole run, which each test finds running."""

    @pytest.fixture(scope="session")
    def started():
        with server_class() as server:
            yield server

    @pytest.fixture
    def running(request):
        server = request.getfixturevalue(f"started_{server_class.__name__.lower()}")
        server.start()
        return server

    return started, running


started_redis, redis = _server_fixtures(servers.Redis)
started_mosquitto, mosquitto = _server_fixtures(servers.Mosquitto)
started_rabbitmq, rabbitmq = _server_fixtures(servers.RabbitMq)
started_postgresql, postgresql = _server_fixtures(servers.PostgreSql)


@pytest.fixture
def smtp():
    with servers.Smtp() as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("WISHBONE_NO_SKIPS"):
        report.outcome = "failed"
    return report
