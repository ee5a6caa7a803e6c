import pytest

from tests.support.rollouts import KEY


@pytest.fixture
def cli(cli):
    cli.environment["AGENTS_STREAM_DEPLOY_KEY"] = KEY
    return cli
