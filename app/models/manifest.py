"""`model.toml`: a recognizer's preprocessing and alphabet, which its ONNX graph does not hold.

The field names are the file's keys.
"""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import StartupError, format_validation_error
from ..sources.text_files import read_lines, read_text

FILE_NAME = "model.toml"
FORMAT_VERSION = 1

PixelSize = Annotated[int, Field(ge=1, le=65_536)]
PerChannelValues = Annotated[list[float], Field(min_length=1, max_length=3)]


class _TomlTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class InputSpec(_TomlTable):
    """The `[input]` table. A pixel becomes (value / 255 - mean) / std. None means inferred."""

    layout: Literal["NCHW", "NHWC", "NWHC", "NCWH"] | None = None
    color: Literal["gray", "rgb", "bgr"] | None = None
    height: PixelSize | None = None
    width: PixelSize | None = None
    resize: Literal["keep_aspect", "fit_height", "stretch"] | None = None
    mean: float | PerChannelValues
    std: float | PerChannelValues
    pad: Literal["edge"] | float = 0.0
    margin: int = Field(0, ge=0, le=4096)
    min_width: PixelSize | None = None
    width_multiple: PixelSize = 1
    trim: bool = False
    glance: float | None = Field(None, gt=0, le=1)
    """The minimum horizontal scale of a line in the fast pass. None disables the fast pass."""
    glance_int8: bool = False
    """Whether the fast pass uses a quantized copy of the graph."""


class OutputSpec(_TomlTable):
    """The `[output]` table. An omitted `layout` or `kind` is inferred from a trial run."""

    name: str | None = None
    layout: Literal["NTV", "TNV", "NVT"] | None = None
    kind: Literal["logits", "log_probs", "probs"] | None = None
    alphabet: str | list[str] | None = None
    alphabet_file: str | None = None
    blank: int
    blank_listed: bool = False
    space: str | None = None
    glyph_width: float = Field(0, ge=0)
    visual_order: bool = False
    resolve_scripts: bool = False


class ModelManifest(_TomlTable):
    format: Literal[1]
    file: str | None = None
    input: InputSpec
    output: OutputSpec


def read_manifest(path: Path) -> ModelManifest:
    """Read and validate a manifest, and load its `alphabet_file` into `output.alphabet`."""
    try:
        table = tomllib.loads(read_text(path))
        if table.get("format", FORMAT_VERSION) != FORMAT_VERSION:
            raise StartupError(
                f"{path} has format {table['format']!r}, expected format {FORMAT_VERSION}."
            )
        manifest = ModelManifest.model_validate(table)
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise StartupError(f"{path}: {format_validation_error(error, 'key')}") from None
    output = manifest.output
    if output.alphabet_file is None:
        return manifest
    if output.alphabet is not None:
        raise StartupError(
            f"{path} sets both output.alphabet and output.alphabet_file; remove one."
        )
    output = output.model_copy(update={"alphabet": read_lines(path.parent / output.alphabet_file)})
    return manifest.model_copy(update={"output": output})
