import pytest

from support.model import Model
from support.proxy import WINDOW, Proxy
from support.wire.agents import script


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def model():
    with Model(script, window=WINDOW) as model:
        yield model


@pytest.fixture
def proxy(home, model):
    with Proxy(home, model.url) as proxy:
        yield proxy
