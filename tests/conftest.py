import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EXAMPLES", 100)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server with the models `ppocr` and `builtin`, the lexicon `words` and the LM `small`."""
    # Imported here, so that the library's tests need none of the service's packages.
    from tests.ctc_core.guides.test_ngram import SMALL_NGRAMS, write_arpa
    from tests.servers import PPOCR_RECOGNIZER, start_server

    directory = tmp_path_factory.mktemp("served")
    (directory / "words.txt").write_bytes(b"\xef\xbb\xbfab\r\n\r\nbb \r\nzebra")
    flags = ["--model", f"ppocr={PPOCR_RECOGNIZER}", "--model", "builtin"]
    flags += ["--lexicon", f"words={directory / 'words.txt'}"]
    flags += ["--lm", f"small={write_arpa(directory / 'small.arpa', SMALL_NGRAMS)}"]
    with start_server(*flags) as client:
        yield client
