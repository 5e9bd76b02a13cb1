import pytest
from fleet import fleet


@pytest.fixture
def everyone():
    with fleet() as running:
        yield running
