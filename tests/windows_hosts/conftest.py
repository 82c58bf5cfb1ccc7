import pytest

from tests.windows_hosts.hosts import HOSTS


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def host(request):
    return request.param
