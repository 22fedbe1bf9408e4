"""Editing of a page's text operators. All other bytes of its content streams are preserved."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import NamedTuple, cast

import pikepdf
from pikepdf import Matrix, Name, TokenType

from .objects import create_stream
from .text_layer import INVISIBLE_RENDER_MODE, LAYER_TAG

_SHOW_OPERATORS = (b"Tj", b"TJ", b"'", b'"')
_LINE_START_OPERATORS = (b"BT", b"Td", b"TD", b"Tm", b"T*", b"'", b'"')
_OTHER_OPERATORS = (b"q", b"Q", b"cm", b"Tr", b"Do", b"ET", b"BMC", b"BDC", b"EMC")
_RELEVANT_OPERATORS = frozenset((*_SHOW_OPERATORS, *_LINE_START_OPERATORS, *_OTHER_OPERATORS))
_STREAM_ENCODING_KEYS = ("/Length", "/Filter", "/DecodeParms")


class Edit(Enum):
    REMOVE = auto()
    MUTE = auto()  # the glyphs are drawn, but their text is a space


class _Instruction(NamedTuple):
    start: int
    end: int
    operator: bytes
    operands: list[bytes]
    has_string: bool


@dataclass
class InsertionPoint:
    """An offset in the page's own stream, outside text and marks, and the transform there."""

    offset: int = 0
    transform: Matrix = field(default_factory=Matrix)


@dataclass(eq=False)
class TextOperation:
    """One execution of an operator that shows text. PDFium makes a text object of each."""

    instruction: _Instruction
    is_invisible: bool
    following_point: InsertionPoint
    successor: TextOperation | None = None
    """The operation that starts at the text position where this one ends."""


@dataclass
class _Invocation:
    """One execution of the page's stream or of a Form XObject."""

    owner: pikepdf.Object
    resources: pikepdf.Object
    data: bytes
    operations: list[TextOperation] = field(default_factory=list)
    calls: list[tuple[_Instruction, _Invocation]] = field(default_factory=list)
    layer_ranges: list[tuple[int, int, list[TextOperation]]] = field(default_factory=list)
    """The (start, end, operations) of each layer that an earlier run added."""


class _Tokenizer(pikepdf.TokenFilter):
    def __init__(self) -> None:
        super().__init__()
        self.data, self.instructions = bytearray(), list[_Instruction]()
        self._start, self._operands, self._has_string = 0, list[bytes](), False

    def handle_token(self, token: pikepdf.Token) -> None:
        raw_value, token_type = token.raw_value, token.type_
        self.data += raw_value
        if token_type == TokenType.word:
            if raw_value in _RELEVANT_OPERATORS:
                fields = self._start, len(self.data), raw_value, self._operands, self._has_string
                self.instructions.append(_Instruction(*fields))
            self._start, self._operands, self._has_string = len(self.data), [], False
        elif token_type not in (TokenType.space, TokenType.comment):
            self._operands.append(raw_value)
            self._has_string |= token_type == TokenType.string and raw_value not in (b"()", b"<>")


class PageContent:
    """`operations` lists the text of a page and of its Form XObjects, in drawing order."""

    def __init__(self, pdf: pikepdf.Pdf, page: pikepdf.Page) -> None:
        self._pdf, self._page = pdf, page
        self.operations: list[TextOperation] = []
        self._parsed_streams: dict[tuple[int, int], tuple[bytes, list[_Instruction]]] = {}
        self._active_forms: set[tuple[int, int]] = set()
        self._point = InsertionPoint()
        self._root = self._interpret(page.obj, page.resources, is_invisible=False)

    def apply_edits(
        self, edits: Mapping[TextOperation, Edit], insertions: Mapping[int, bytes]
    ) -> None:
        """Replace the page's content. `insertions` maps the offsets of insertion points to data."""
        resolved = dict(edits)
        for operation in reversed(self.operations):
            successor = operation.successor
            if operation in edits and successor and resolved.get(successor) is not Edit.REMOVE:
                resolved[operation] = Edit.MUTE  # or the following text would move
        replacements = self._list_replacements(self._root, resolved)
        replacements += [(offset, offset, data) for offset, data in insertions.items()]
        self._page.obj.Contents = create_stream(self._pdf, _splice(self._root.data, replacements))

    def _parse_stream(self, owner: pikepdf.Object) -> tuple[bytes, list[_Instruction]]:
        if owner.objgen not in self._parsed_streams:
            pikepdf.Page(owner).get_filtered_contents(tokenizer := _Tokenizer())
            self._parsed_streams[owner.objgen] = bytes(tokenizer.data), tokenizer.instructions
        return self._parsed_streams[owner.objgen]

    def _interpret(
        self, owner: pikepdf.Object, resources: pikepdf.Object, *, is_invisible: bool
    ) -> _Invocation:
        """Follow the stream of `owner`, a page or a form, which inherits `is_invisible`."""
        data, instructions = self._parse_stream(owner)
        invocation = _Invocation(owner, resources, data)
        transform, saved_states = Matrix(), list[tuple[Matrix, bool]]()
        open_marks: list[tuple[_Instruction, int]] = []
        previous: TextOperation | None = None
        is_in_text = False
        for instruction in instructions:
            _, end, operator, operands, has_string = instruction
            if operator in _LINE_START_OPERATORS:
                previous = None
            if operator in _SHOW_OPERATORS and has_string:
                operation = TextOperation(instruction, is_invisible, self._point)
                if previous:
                    previous.successor = operation
                invocation.operations.append(previous := operation)
                self.operations.append(operation)
            elif operator == b"q":
                saved_states.append((transform, is_invisible))
            elif operator == b"Q" and saved_states:
                transform, is_invisible = saved_states.pop()
            elif operator == b"cm" and len(numbers := _parse_numbers(operands[-6:])) == 6:
                transform = Matrix(*numbers) @ transform
            elif operator == b"Tr":
                is_invisible = _parse_numbers(operands[-1:]) == [INVISIBLE_RENDER_MODE]
            elif operator in (b"BMC", b"BDC"):
                open_marks.append((instruction, len(invocation.operations)))
            elif operator == b"EMC" and open_marks:
                mark, first_index = open_marks.pop()
                if mark.operands == [LAYER_TAG]:
                    layer_operations = invocation.operations[first_index:]
                    invocation.layer_ranges.append((mark.start, end, layer_operations))
            elif operator == b"Do" and (form := self._find_form(resources, operands)) is not None:
                self._active_forms.add(form.objgen)
                form_resources = form.get("/Resources", resources)
                callee = self._interpret(form, form_resources, is_invisible=is_invisible)
                self._active_forms.remove(form.objgen)
                if callee.operations or callee.calls:
                    invocation.calls.append((instruction, callee))
            is_in_text = operator == b"BT" or (is_in_text and operator != b"ET")
            is_nested = is_in_text or open_marks or self._active_forms
            if operator in (b"ET", b"EMC", b"Do") and not is_nested:
                self._point.offset, self._point.transform = end, transform
                self._point = InsertionPoint()
        return invocation

    def _find_form(self, resources: pikepdf.Object, operands: list[bytes]) -> pikepdf.Object | None:
        with suppress(LookupError, TypeError, ValueError, pikepdf.PdfError):  # viewers skip these
            xobject = resources["/XObject"][cast(Name, pikepdf.Object.parse(operands[-1]))]
            if xobject["/Subtype"] == Name.Form and xobject.objgen not in self._active_forms:
                return xobject
        return None

    def _list_replacements(
        self, invocation: _Invocation, edits: Mapping[TextOperation, Edit]
    ) -> list[tuple[int, int, bytes]]:
        """Return (start, end, data) for each change. An edited form is copied, as it is shared."""
        replacements = [
            (start, end, b"")
            for start, end, operations in invocation.layer_ranges
            if all(edits.get(operation) is Edit.REMOVE for operation in operations)
        ]
        for operation in invocation.operations:
            if edit := edits.get(operation):
                start, end, *_ = instruction = operation.instruction
                replacements.append((start, end, _format_edit(instruction, edit, invocation.data)))
        for instruction, callee in invocation.calls:
            if form_replacements := self._list_replacements(callee, edits):
                entries = {k: v for k, v in callee.owner.items() if k not in _STREAM_ENCODING_KEYS}
                copy = create_stream(self._pdf, _splice(callee.data, form_replacements))
                for key, value in entries.items():
                    copy[key] = value
                name = _add_xobject(invocation.resources.XObject, copy)
                replacements.append((instruction.start, instruction.end, b"%b Do" % name.encode()))
        return replacements


def _add_xobject(xobjects: pikepdf.Object, xobject: pikepdf.Object) -> str:
    """Add `xobject` under an unused name, and return that."""
    names = (f"/CtcdForm{number}" for number in count(xobject.objgen[0]))
    xobjects[name := next(name for name in names if name not in xobjects)] = xobject
    return name


def _parse_numbers(operands: list[bytes]) -> list[float]:
    try:
        return list(map(float, operands))
    except ValueError:
        return []


def _format_edit(instruction: _Instruction, edit: Edit, data: bytes) -> bytes:
    start, end, operator, operands, _ = instruction
    if edit is Edit.MUTE:  # PDFium ignores an empty ActualText
        return b"/Span <</ActualText ( )>> BDC %b EMC" % data[start:end]
    if operator == b'"' and len(operands) == 3:
        return b"%b Tw %b Tc T*" % (operands[0], operands[1])
    return b"T*" if operator == b"'" else b""


def _splice(data: bytes, replacements: list[tuple[int, int, bytes]]) -> bytes:
    """Apply `replacements`. Of those that lie within an earlier one, only insertions count."""
    parts, position = [], 0
    for start, end, replacement in sorted(replacements, key=lambda entry: entry[:2]):
        if start >= position or start == end:
            parts += [data[position:start], replacement]
            position = max(position, end)
    return b"\n".join([*parts, data[position:]])
