import pytest

from app.errors import LimitExceededError, check_limit, quote_name


@pytest.mark.parametrize(
    ("options", "expected_ending"),
    [
        pytest.param({"setting": "max_frames"}, "max_frames=1,000.", id="setting"),
        pytest.param({}, "the limit of 1,000.", id="fixed limit"),
        pytest.param({"hint": "Split it."}, "the limit of 1,000. Split it.", id="hint"),
    ],
)
def test_check_limit_names_the_value_and_the_limit(options, expected_ending):
    check_limit(1000, 1000, "frames", **options)
    with pytest.raises(LimitExceededError) as error_info:
        check_limit(1000, 1001, "frames", **options)
    assert str(error_info.value) == f"Too many frames: 1,001 exceeds {expected_ending}"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        pytest.param("beam_width", "'beam_width'", id="identifier"),
        pytest.param("beam width", "'beam width'", id="space"),
        pytest.param("", "''", id="empty"),
        pytest.param("a\n\x1b\ud800", r"'a\n\x1b\ud800'", id="control characters and a surrogate"),
        pytest.param("a" * 10**6, f"'{'a' * 48}'...", id="overlong"),
    ],
)
def test_quote_name_escapes_and_truncates(name, expected):
    assert quote_name(name) == expected
