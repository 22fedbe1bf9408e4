"""The library's exceptions. A message names the parameter, its value and the limit."""


class CtcError(ValueError):
    """The base class for invalid input. `code` is a stable, machine-readable identifier."""

    code = "invalid_input"


class MatrixError(CtcError):
    code = "invalid_matrix"


class AlphabetError(CtcError):
    code = "invalid_alphabet"


class LabelError(CtcError):
    code = "invalid_label"


class OptionError(CtcError):
    code = "invalid_option"


class GuideError(CtcError):
    code = "invalid_guide"


class LimitError(CtcError):
    """The computation would exceed `Emissions.max_cells`."""

    code = "too_large"


class Interrupted(Exception):
    """The computation was canceled through its `Interrupt`."""
