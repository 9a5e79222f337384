import pytest

from acnegrade.progress import Progress


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that share the first cold run go to one worker, so that it is made once.
    All that run the workflow are slow. They start first, so that the workers end together."""
    items.sort(key=lambda item: item.path.parent.name != "workflow")
    for item in items:
        if {"first", "fresh"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if "first" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("first"))


@pytest.fixture(autouse=True)
def plain_progress(monkeypatch):
    """A command that is called within a test sets these for the whole program."""
    monkeypatch.setattr(Progress, "style", None)
    monkeypatch.setattr(Progress, "stream", None)
