from contextlib import ExitStack, contextmanager

import pytest

from tests.airflow.site import Site
from tests.airflow.stack import Stack
from tests.servers import Mailbox, Webhook


@pytest.fixture(scope="session")
def airflow(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("airflow"), {"MAIL_PASSWORD": "pa$$w#rd: 1"}) as stack:
        yield stack


@contextmanager
def _site_maker(airflow):
    with ExitStack() as stack:

        def make(dag_id, tls="none", login=None):
            site = Site(airflow, dag_id, stack.enter_context(Mailbox(tls, login)), stack.enter_context(Webhook()))
            stack.callback(site.retire)
            return site

        yield make


@pytest.fixture
def new_site(airflow):
    """Makes a project and its DAG, with a mail server and a webhook of its own."""
    with _site_maker(airflow) as make:
        yield make


@pytest.fixture(scope="module")
def new_shared_site(airflow):
    """Makes one that lasts for all of a module's tests."""
    with _site_maker(airflow) as make:
        yield make
