"""The export's child process has a memory limit, and its failures end only its own request."""

import sys
import threading
from contextlib import closing

import psutil
import pytest

from app.errors import MalformedInputError
from app.exporters.pdf.client import BuilderClient
from app.exporters.writer import SourceFile
from app.runtime.context import RequestContext
from ctc_core import Interrupted
from tests.app.exporters.pdf.viewers import build_line, build_page
from tests.samples import build_pdf

MAX_PIXELS = 1_000_000


@pytest.fixture
def context():
    return RequestContext()


@pytest.fixture
def client(context):
    source = SourceFile("a.pdf", build_pdf([], []), context, MAX_PIXELS)
    with closing(BuilderClient(source)) as client:
        client.add_page(build_page(build_line("garden")))
        yield client


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_child_has_a_memory_limit(client):
    assert 0 < client._child._process.rlimit(psutil.RLIMIT_DATA)[1] < 2 << 30


def test_cancellation_ends_a_child_that_hangs(client, context):
    client._child._process.suspend()
    threading.Timer(0.1, context.cancel).start()
    with pytest.raises(Interrupted):
        client.finish()
    assert not client.can_finish


def test_crash_is_an_error_that_names_the_page(client):
    client._child.kill()
    with pytest.raises(MalformedInputError, match="Page 2: The PDF export process terminated"):
        client.add_page(build_page(number=2))


def test_file_that_cannot_be_parsed_is_rejected(context):
    source = SourceFile("a.pdf", b"%PDF-1.4\ntruncated", context, MAX_PIXELS)
    with closing(BuilderClient(source)) as client, pytest.raises(MalformedInputError):
        client.add_page(build_page())
