from tests.runtime.conftest import cli, home, model, serve, write  # noqa: F401
