"""The one walk over YAML, for configs, files of examples and `eval.yaml` files.

A loader would hold a whole file, guess each scalar's type, hide a repeated key and follow aliases without limit.
`Walker` follows the parser's events instead, a value at a time. Each reader subclasses it to set its own limits and
word its own messages.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import yaml

Steps = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""
Member = tuple[yaml.Node, yaml.Node]

NULLS = frozenset({"null", "Null", "NULL", "~"})
MERGE_KEY = "<<"
SYNTAX_ADVICE = "Indent with spaces, and quote text that holds ': ' or starts with a symbol."

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,3999})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_CHARACTERS_PER_VALUE = 100
_ENDLESS = 2**62
_DEPTH_CHANGES: dict[type, int] = {
    **dict.fromkeys((yaml.SequenceStartEvent, yaml.MappingStartEvent), 1),
    **dict.fromkeys((yaml.ScalarEvent, yaml.AliasEvent), 0),
    **dict.fromkeys((yaml.SequenceEndEvent, yaml.MappingEndEvent), -1),
}


class _Anchor(NamedTuple):
    node: yaml.Node
    values: int
    size: int


class Walker(ABC):
    """Makes nodes whose scalars are the text that was typed, and whose tags are None unless one was typed."""

    def __init__(self, source: Any) -> None:
        """`source` is text, bytes, or something to `read` them from."""
        self.values_written = 0
        self.values = self.size = 0
        """The values so far and their characters, with each alias counted as all that it stands for."""
        self._anchors: dict[str, _Anchor | None] = {}
        """None while an anchor's value is still being read."""
        self._events = yaml.parse(source, _Parser)
        self.event: Any = next(self._events)

    @abstractmethod
    def check_size(self, depth: int) -> None:
        """Called whenever the counts have grown. Nothing may be made of the nodes once they are too high."""

    @abstractmethod
    def check_node(self, node: yaml.Node) -> None:
        """Called once for each key and value, when it is complete."""

    @abstractmethod
    def note_repeat(self, first: yaml.Node, again: yaml.Node) -> None:
        """Called for a key that its mapping already has."""

    def names_of(self, key: yaml.ScalarNode) -> Iterable[Hashable]:
        """Two keys that share any of these are one key."""
        return (key.value,)

    @property
    def weight(self) -> int:
        """The values so far, with a long text counted as several."""
        return self.values + self.size // _CHARACTERS_PER_VALUE

    def advance(self) -> Any:
        event, self.event = self.event, next(self._events)
        return event

    def next_document(self) -> bool:
        """Go to the next document's value, if there is one."""
        while not isinstance(self.event, yaml.NodeEvent | yaml.StreamEndEvent):
            self.advance()
        return isinstance(self.event, yaml.NodeEvent)

    def documents(self) -> Iterator[yaml.Node]:
        """Each document, whole. The counts and the anchors start afresh for each."""
        while self.next_document():
            self.values_written, self.values, self.size, self._anchors = 0, 0, 0, {}
            yield self.node()

    def place(self) -> int:
        """The line of what comes next."""
        return int(self.event.start_mark.line) + 1

    def items(self) -> Iterator[None]:
        """Enter the list or the mapping, and stop at each entry."""
        self.advance()
        while not isinstance(self.event, yaml.CollectionEndEvent):
            yield
        self.advance()

    def key(self, depth: int = 0) -> yaml.Node:
        if type(event := self.event) is not yaml.ScalarEvent or event.anchor:
            return self.node(depth)
        self.size += len(event.value)
        self.check_size(depth)
        self.check_node(key := self._scalar())
        return key

    def node(self, depth: int = 0) -> yaml.Node:
        """The value that comes next."""
        event, values, size = self.event, self.values, self.size
        self.values_written += 1
        if (kind := type(event)) is yaml.AliasEvent:
            return self.follow_alias(depth)
        self.values += 1
        self.size += len(event.value) + 1 if kind is yaml.ScalarEvent else 1
        self.check_size(depth)
        if event.anchor:
            self._anchors[event.anchor] = None
        node: yaml.Node
        if kind is yaml.ScalarEvent:
            node = self._scalar()
        elif kind is yaml.SequenceStartEvent:
            node = yaml.SequenceNode(event.tag, [self.node(depth + 1) for _ in self.items()], event.start_mark)
        else:
            node = yaml.MappingNode(event.tag, self._members(depth + 1), event.start_mark)
        self.check_node(node)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(node, self.values - values, self.size - size)
        return node

    def skip(self) -> None:
        """Pass over the value that comes next. Only what has an anchor is read, as a later alias may use it."""
        depth, events = 0, self._events
        while True:
            change = _DEPTH_CHANGES[kind := type(self.event)]
            if change >= 0 and self.event.anchor and kind is not yaml.AliasEvent:
                self.node(depth)
            else:
                self.values_written += 1
                depth, self.event = depth + change, next(events)
            if not depth:
                return

    def is_complete(self, anchor: str) -> bool:
        return self._anchors.get(anchor) is not None

    def follow_alias(self, depth: int) -> yaml.Node:
        name, mark = self.event.anchor, self.event.start_mark
        if name not in self._anchors:
            raise yaml.MarkedYAMLError(problem="found undefined alias", problem_mark=mark)
        # An alias within its own anchor stands for a value without end.
        anchor = self._anchors[name] or _Anchor(yaml.SequenceNode("", [], mark), _ENDLESS, 0)
        self.values += min(anchor.values, _ENDLESS)
        self.size += min(anchor.size, _ENDLESS)
        self.check_size(depth)
        self.advance()
        return anchor.node

    def _scalar(self) -> yaml.ScalarNode:
        event, self.event = self.event, next(self._events)
        return yaml.ScalarNode(event.tag, event.value, event.start_mark, None, event.style)

    def _members(self, depth: int) -> list[Member]:
        members = []
        seen: dict[Hashable, yaml.Node] = {}
        self.advance()
        while type(self.event) is not yaml.MappingEndEvent:
            if isinstance(key := self.key(depth), yaml.ScalarNode):
                for name in self.names_of(key):
                    if name in seen:
                        self.note_repeat(seen[name], key)
                    seen[name] = key
            members.append((key, self.node(depth)))
        self.advance()
        return members


def members_of(node: yaml.Node) -> list[Member]:
    return node.value if isinstance(node, yaml.MappingNode) else []


def bases_in(merged: yaml.Node) -> list[yaml.Node] | None:
    """The mappings that the value of a `<<` names. None if it names anything else."""
    bases = merged.value if isinstance(merged, yaml.SequenceNode) else [merged]
    return bases if all(isinstance(base, yaml.MappingNode) for base in bases) else None


def to_plain(
    node: yaml.Node, convert: Callable[[yaml.ScalarNode, Steps], Any], steps: Steps = (), *, own_last: bool = False
) -> Any:
    """Fresh lists and dictionaries, with each `<<` merged. `convert` gives a scalar's value, where it is used.

    A key that overrides a merged one takes its position or, with `own_last`, comes after all that are merged.
    """
    if isinstance(node, yaml.ScalarNode):
        return convert(node, steps)
    if isinstance(node, yaml.SequenceNode):
        return [to_plain(item, convert, (*steps, index), own_last=own_last) for index, item in enumerate(node.value)]
    members = _merged(node, own_last)
    return {name: to_plain(value, convert, (*steps, name), own_last=own_last) for name, value in members.items()}


def _merged(node: yaml.Node, own_last: bool) -> dict[str, yaml.Node]:
    own = {key.value: value for key, value in node.value}
    if MERGE_KEY not in own or (bases := bases_in(own[MERGE_KEY])) is None:
        return own
    del own[MERGE_KEY]
    inherited = (member for base in reversed(bases) for member in _merged(base, own_last).items())
    return {name: value for name, value in inherited if not (own_last and name in own)} | own


def typed(text: str, fraction: Callable[[str], Any] = float) -> Any:
    """An unquoted scalar as one of JSON's numbers or booleans. `NO`, `007`, `1:30` and dates stay text."""
    if number := _NUMBER.fullmatch(text):
        return fraction(text) if number.lastindex else int(text)
    return _BOOLEANS.get(text, text)


def line_of(place: yaml.Node | Exception) -> int | None:
    mark = place.start_mark if isinstance(place, yaml.Node) else getattr(place, "problem_mark", None)
    return mark.line + 1 if mark else None


def syntax_message(error: yaml.MarkedYAMLError, advice: str = SYNTAX_ADVICE) -> str:
    return f"The text is not valid YAML ({' '.join(filter(None, [error.problem, error.context]))}). {advice}"
