"""Load the receipt recipe from the manual, so that tests and benchmarks use what users copy."""

import json
import re

from tests.servers import REPOSITORY_ROOT

_FIELDS_PAGE = (REPOSITORY_ROOT / "docs/fields.md").read_text(encoding="utf-8")
RECEIPT_FIELDS = json.loads(re.search(r"'find=(.*?)'", _FIELDS_PAGE, re.DOTALL)[1])


def get_total(hits):
    """Return the text of the `amount` group of the last hit, or None if `hits` is empty."""
    return hits[-1].groups["amount"].text if hits else None
