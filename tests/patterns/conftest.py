import pytest


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMPI_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("TAVILY_API_KEY", raising=False)
