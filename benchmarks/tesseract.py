"""The Tesseract baseline. It requires the English data too (Debian: tesseract-ocr)."""

import atexit
import ctypes
import os
import subprocess
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from ctypes.util import find_library

# Page segmentation modes, as in `--psm`.
AUTOMATIC_MODE, SINGLE_BLOCK_MODE, SINGLE_LINE_MODE = 1, 6, 7


def run_tesseract(segmentation_mode: int, image: bytes) -> str:
    """Recognize an encoded image in a new single-threaded `tesseract` process."""
    command = ["tesseract", "-", "-", "--psm", str(segmentation_mode)]
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    result = subprocess.run(command, input=image, env=environment, capture_output=True, check=True)
    return result.stdout.decode()


class TesseractLineRecognizer:
    """Tesseract's C API in this process, so that timings exclude its startup."""

    def __init__(self) -> None:
        os.environ["OMP_THREAD_LIMIT"] = "1"  # read when the library loads
        library_path = find_library("tesseract")
        if not library_path:
            raise SystemExit("libtesseract was not found. Install tesseract-ocr.")
        self._library = library = ctypes.CDLL(library_path)
        for function, result_type, argument_types in (
            (library.TessVersion, c_char_p, []),
            (library.TessBaseAPICreate, c_void_p, []),
            (library.TessBaseAPIDelete, None, [c_void_p]),
            (library.TessBaseAPIInit3, c_int, [c_void_p, c_char_p, c_char_p]),
            (library.TessBaseAPISetPageSegMode, None, [c_void_p, c_int]),
            (library.TessBaseAPISetImage2, None, [c_void_p, c_void_p]),
            (library.TessBaseAPIGetUTF8Text, c_void_p, [c_void_p]),
            (library.TessDeleteText, None, [c_void_p]),
            (library.pixReadMem, c_void_p, [c_char_p, c_size_t]),
            (library.pixDestroy, None, [ctypes.POINTER(c_void_p)]),
        ):
            function.restype, function.argtypes = result_type, argument_types
        self.name = f"Tesseract {library.TessVersion().decode()}"
        self._handle = library.TessBaseAPICreate()
        atexit.register(library.TessBaseAPIDelete, self._handle)
        if library.TessBaseAPIInit3(self._handle, None, b"eng"):
            raise SystemExit("Tesseract cannot load the language data eng.traineddata.")
        library.TessBaseAPISetPageSegMode(self._handle, SINGLE_LINE_MODE)

    def recognize_line(self, image: bytes) -> str:
        pixels = c_void_p(self._library.pixReadMem(image, len(image)))
        if not pixels:
            raise ValueError(f"Tesseract cannot decode the image of {len(image):,} bytes.")
        self._library.TessBaseAPISetImage2(self._handle, pixels)
        text_pointer = self._library.TessBaseAPIGetUTF8Text(self._handle)
        text = ctypes.string_at(text_pointer).decode() if text_pointer else ""
        self._library.TessDeleteText(text_pointer)
        self._library.pixDestroy(ctypes.byref(pixels))
        return text.strip()
