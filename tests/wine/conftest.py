import contextlib

import pytest

from support.wine import Wine


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    with contextlib.closing(Wine(tmp_path_factory.mktemp("wine"))) as wine:
        wine.start()
        yield wine
