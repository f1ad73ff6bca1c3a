from tests.runtime.conftest import cli, home, model, write  # noqa: F401
