"""Compilation of regular expressions to automata over the characters of an alphabet.

Python's `re` parses the syntax and evaluates each character set and anchor, so a pattern has the
semantics of `re.fullmatch` with `re.ASCII`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ctc_core._kernels.frames import Ints
from ctc_core.errors import GuideError
from ctc_core.guides.automaton import DEAD
from ctc_core.guides.regex_parser import Alternation, Element, Group, Leaf, Repeat, parse_regex
from ctc_core.interrupt import iter_interruptible

MAX_PATTERN_LENGTH = 10_000
_MAX_COMPILATION_STEPS = 1_500_000  # about half a second
_UNNAMED_CHARACTER = "\U0010ffff"  # a noncharacter, which only a complement matches
_ACCEPT = 0  # the index of the accepting node
_MAX_CACHED_NODES = 10_000  # in the transition cache of `matches`


class _Node(NamedTuple):
    """An NFA node.

    The transition to `targets` consumes one character of `character_set`, or requires `anchor` to
    hold, or is unconditional. The targets are in the order in which `re` tries them. `capture_slot`
    is 2g at the start of group g, and 2g + 1 at its end.
    """

    targets: list[int]
    character_set: re.Pattern[str] | None = None
    anchor: re.Pattern[str] | None = None
    capture_slot: int | None = None


class TransitionTable(NamedTuple):
    """A DFA in which character i takes state s to `transitions[s, classes[i]]`, or to DEAD."""

    transitions: Ints
    classes: Ints
    accepting: list[int]


class Pattern:
    """A regular expression, compiled to a nondeterministic automaton by Thompson's construction."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_PATTERN_LENGTH:
            raise GuideError(
                f"The pattern has {len(source)} characters; the limit is {MAX_PATTERN_LENGTH}."
            )
        self._nodes, self._step_count = [_Node([])], 0
        self._leaves: dict[str, re.Pattern[str]] = {}
        try:
            elements, self.group_names = parse_regex(source)
            self._start = self._compile_sequence(elements, _ACCEPT)
        except GuideError:
            raise
        except (re.error, ValueError, OverflowError) as error:
            raise GuideError(f"The pattern is not a regular expression: {error!s:.120}.") from None
        except RecursionError:
            raise GuideError(
                "The pattern nests groups too deeply for Python's recursion limit; remove some "
                "nesting."
            ) from None
        self._has_anchors = any(node.anchor for node in self._nodes)
        self._transition_cache: dict[tuple[frozenset[int], str, str], frozenset[int]] = {}
        self.nbytes = 200 * len(self._nodes) + 1000 * len(self._leaves) + 100 * _MAX_CACHED_NODES
        self._cached_node_count = 0

    def determinize(
        self, forms: list[str], secondary_forms: Set[str] = frozenset()
    ) -> TransitionTable:
        """Build the DFA over an alphabet's characters by subset construction.

        `forms[i]` has the surface forms of character i: the members of its group, or none if it is
        not allowed. A complement, such as `[^-]` or `\\W`, matches none of the `secondary_forms`.
        """
        classes, members = self._classify_characters(forms, secondary_forms)
        classes_by_leaf = defaultdict[re.Pattern[str] | None, list[int]](list)
        for index, (_, leaves) in enumerate(members):
            for leaf in leaves:
                classes_by_leaf[leaf].append(index)
        contexts = {context for context, _ in members}
        states = [(frozenset([self._start]), "")]
        state_ids, transitions, accepting = {states[0]: 0}, [], []
        for state_id, (threads, before) in iter_interruptible(enumerate(states), interval=8):
            reached = defaultdict(set)
            for after in contexts:
                for node in self._compute_closure(threads, before, after):
                    matching_classes = classes_by_leaf.get(self._nodes[node].character_set, ())
                    self.charge_steps(2 + len(matching_classes))
                    for index in matching_classes:
                        if members[index][0] == after:
                            reached[index].update(self._nodes[node].targets)
            row = [DEAD] * len(members)
            for index, targets in reached.items():
                state = frozenset(targets), members[index][0]
                row[index] = state_ids.setdefault(state, len(states))
                if row[index] == len(states):
                    states.append(state)
            transitions.append(row)
            if _ACCEPT in self._compute_closure(threads, before, ""):
                accepting.append(state_id)
            self.charge_steps(20 + len(row) // 4 + 3 * len(reached))
        return TransitionTable(
            np.array(transitions, np.int32).reshape(len(states), -1), classes, accepting
        )

    def matches(self, text: str) -> bool:
        """Return whether the pattern matches all of `text`, without exponential backtracking."""
        threads, before = frozenset([self._start]), ""
        for character in iter_interruptible(text):
            key, after = (threads, before, character), self._get_anchor_context(character)
            if (reached := self._transition_cache.get(key)) is None:
                nodes = map(self._nodes.__getitem__, self._compute_closure(threads, before, after))
                reached = frozenset(
                    n.targets[0]
                    for n in nodes
                    if n.character_set and n.character_set.match(character)
                )
                if self._cached_node_count < _MAX_CACHED_NODES:
                    self._transition_cache[key] = reached
                    self._cached_node_count += len(reached) + 3
            threads, before = reached, after
        return _ACCEPT in self._compute_closure(threads, before, "")

    def find_group_spans(self, text: str) -> dict[str, tuple[int, int] | None]:
        """Return each named group's span in `text` as `re.fullmatch` would, or None if unmatched.

        The backtracking search visits each (node, offset) pair at most once.
        """
        pending, seen = [(self._start, 0, dict[int, int]())], set[tuple[int, int]]()
        for _ in iter_interruptible(count()):
            node, offset, captures = pending.pop() if pending else (_ACCEPT, len(text), {})
            if node == _ACCEPT and offset == len(text):
                break
            targets, character_set, anchor, capture_slot = self._nodes[node]
            if (node, offset) not in seen and (
                (test := character_set or anchor) is None or test.match(text, offset)
            ):
                seen.add((node, offset))
                captures = captures if capture_slot is None else captures | {capture_slot: offset}
                pending += [
                    (target, offset + bool(character_set), captures) for target in reversed(targets)
                ]
        return {
            name: (captures[2 * group], captures[2 * group + 1])
            if 2 * group + 1 in captures
            else None
            for name, group in self.group_names.items()
        }

    def select_matching_forms(self, choices: list[str]) -> str | None:
        """Return a match that takes its character i from `choices[i]`, or None if there is none.

        The result differs from the first choices in as few positions as possible.
        """
        Backpointer = tuple[str, Any] | None
        best: dict[int, tuple[int, Backpointer]] = {self._start: (0, None)}
        before = ""
        for options in iter_interruptible(choices, interval=8):
            after = self._get_anchor_context(options[:1])
            reached: dict[int, tuple[int, Backpointer]] = {}
            for node, (changes, backpointer) in self._iter_closure_by_cost(best, before, after):
                targets, character_set, _, _ = self._nodes[node]
                selected = next(
                    (c for c in options if character_set and character_set.match(c)), None
                )
                cost = changes + (selected != options[:1])
                if selected and (targets[0] not in reached or cost < reached[targets[0]][0]):
                    reached[targets[0]] = cost, (selected, backpointer)
            best, before = reached, after
        accepted = dict(self._iter_closure_by_cost(best, before, "")).get(_ACCEPT)
        if accepted is None:
            return None
        reversed_characters, backpointer = [], accepted[1]
        while backpointer:
            character, backpointer = backpointer
            reversed_characters.append(character)
        return "".join(reversed(reversed_characters))

    def charge_steps(self, steps: int) -> None:
        """Add `steps` to the compilation cost, and raise `GuideError` if it exceeds the limit."""
        self._step_count += steps
        if self._step_count > _MAX_COMPILATION_STEPS:
            raise GuideError(
                "The pattern needs too many states: compilation exceeds "
                f"{_MAX_COMPILATION_STEPS:,} steps. Use smaller or fewer repeats."
            )

    def _iter_closure_by_cost(
        self, threads: dict[int, tuple[int, Any]], before: str, after: str
    ) -> Iterator[tuple[int, tuple[int, Any]]]:
        """Yield each node in the closure of `threads`, with the cheapest path that reaches it."""
        seen = set[int]()
        for thread, path in sorted(threads.items(), key=lambda item: item[1][0]):
            yield from (
                (node, path) for node in self._compute_closure([thread], before, after, seen)
            )

    def _compute_closure(
        self, threads: Iterable[int], before: str, after: str, seen: set[int] | None = None
    ) -> list[int]:
        """Return the epsilon closure of `threads` between the anchor contexts `before` and `after`.

        Nodes in `seen` are skipped, and the result is added to it. An empty context is the start or
        end of the text.
        """
        pending, closure, seen = list(threads), [], set() if seen is None else seen
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                closure.append(node)
                targets, character_set, anchor, _ = self._nodes[node]
                if not character_set and (
                    not anchor or anchor.match(before + after * 2, len(before))
                ):
                    pending += targets
        return closure

    def _get_anchor_context(self, character: str) -> str:
        """Return a representative character that anchors do not distinguish from `character`."""
        if not self._has_anchors:
            return " "
        if character.isalnum() or character == "_":
            return "a" if character.isascii() else "é"
        return "\n" if character == "\n" else " "

    def _classify_characters(
        self, forms: list[str], secondary_forms: Set[str]
    ) -> tuple[Ints, list[tuple[str, list[re.Pattern[str]]]]]:
        """Partition the characters into classes that the pattern does not distinguish.

        Return each character's class, and each class's anchor context and matching character sets.
        """
        text = "".join(forms)
        owners = [index for index, surface_forms in enumerate(forms) for _ in surface_forms]
        matching_leaves: list[list[re.Pattern[str]]] = [[] for _ in forms]
        for leaf in dict.fromkeys(node.character_set for node in self._nodes if node.character_set):
            skipped = secondary_forms if leaf.match(_UNNAMED_CHARACTER) else ()
            matched = {owners[m.start()] for m in leaf.finditer(text) if m[0] not in skipped}
            self.charge_steps(len(text) // 64 + len(matched))
            for index in matched:
                matching_leaves[index].append(leaf)
        class_ids: dict[tuple[str, tuple[re.Pattern[str], ...]], int] = {}
        classes = [
            class_ids.setdefault(
                (self._get_anchor_context(surface_forms[:1]), tuple(leaves)), len(class_ids)
            )
            for surface_forms, leaves in zip(forms, matching_leaves, strict=True)
        ]
        return np.array(classes, np.int32), [(context, list(sets)) for context, sets in class_ids]

    def _add_node(self, node: _Node) -> int:
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _compile_sequence(self, elements: list[Element], next_node: int) -> int:
        """Add nodes that match `elements` and continue at `next_node`; return the entry node."""
        self.charge_steps(4)
        for element in reversed(elements):
            self.charge_steps(8)
            next_node = self._compile_element(element, next_node)
        return next_node

    def _compile_element(self, element: Element, next_node: int) -> int:
        match element:
            case Leaf():
                return self._compile_leaf(element, next_node)
            case Alternation(branches):
                entries = [self._compile_sequence(branch, next_node) for branch in branches]
                return self._add_node(_Node(entries))
            case Group(number, body):
                if number is None or number not in self.group_names.values():
                    return self._compile_sequence(body, next_node)
                group_end = self._add_node(_Node([next_node], capture_slot=2 * number + 1))
                entry = self._compile_sequence(body, group_end)
                return self._add_node(_Node([entry], capture_slot=2 * number))
            case Repeat(min_count, max_count, is_lazy, body):
                entry, direction = next_node, 1 if is_lazy else -1
                if max_count is None:
                    entry = self._add_node(_Node([]))
                    targets = [next_node, self._compile_sequence(body, entry)]
                    self._nodes[entry].targets.extend(targets[::direction])
                else:
                    for _ in range(max_count - min_count):
                        targets = [next_node, self._compile_sequence(body, entry)]
                        entry = self._add_node(_Node(targets[::direction]))
                for _ in range(min_count):
                    entry = self._compile_sequence(body, entry)
                return entry
            case _:
                raise GuideError(f"'pattern' does not support {element.feature}.")

    def _compile_leaf(self, leaf: Leaf, next_node: int) -> int:
        self.charge_steps(len(leaf.key) // 8)
        if leaf.key not in self._leaves:
            self.charge_steps(100 + leaf.range_size // 4)
            self._leaves[leaf.key] = leaf.compile()
        if leaf.is_anchor:
            return self._add_node(_Node([next_node], anchor=self._leaves[leaf.key]))
        return self._add_node(_Node([next_node], character_set=self._leaves[leaf.key]))
