import pytest


@pytest.fixture
def named(monkeypatch, request):
    """Gives an environment a `module:Class` name, in the test's own module."""

    def name(env):
        monkeypatch.setattr(request.module, "Named", env, raising=False)
        return f"{request.module.__name__}:Named"

    return name
