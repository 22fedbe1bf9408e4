from unittest.mock import Mock

import pytest

from app.runtime.context import RequestContext
from ctc_core import Interrupted


def test_cancel_calls_only_the_callbacks_of_active_blocks():
    context, exited_callback, active_callback = RequestContext(), Mock(), Mock()
    with context.register_cancel_callback(exited_callback):
        pass
    with RequestContext(context).register_cancel_callback(active_callback):
        context.cancel()
    assert (exited_callback.call_count, active_callback.call_count) == (0, 1)


def test_registration_on_cancelled_request_raises_and_retains_no_callback():
    context, callback = RequestContext(), Mock()
    context.cancel()
    with pytest.raises(Interrupted), context.register_cancel_callback(callback):
        pytest.fail("The block ran.")
    context.cancel()
    callback.assert_not_called()


def test_block_that_exits_during_cancel_does_not_skip_the_next_callback():
    context, next_callback = RequestContext(), Mock()
    registration = context.register_cancel_callback(lambda: registration.__exit__(None, None, None))
    registration.__enter__()
    context.add_cleanup_callback(next_callback)
    context.cancel()
    next_callback.assert_called_once()
