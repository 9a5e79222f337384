import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that share the first cold run go to one worker, so that it is made once."""
    for item in items:
        if "first" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("first"))
