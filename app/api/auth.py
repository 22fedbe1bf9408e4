"""Bearer-token authentication."""

import hmac
import re

from ..errors import UnauthorizedError

# Every other path requires the API key.
PUBLIC_PATHS = re.compile(
    r"/?|/(healthz|readyz|metrics|docs|openapi\.json)|/static(-offline-docs)?/.*"
)


def check_authorization(api_key: bytes, headers: dict[bytes, bytes]) -> None:
    """Raise `UnauthorizedError` unless the Authorization header carries `api_key`."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), api_key):
        raise UnauthorizedError(
            "The API key is missing or invalid. Send 'Authorization: Bearer KEY'."
        )
