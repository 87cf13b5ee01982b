"""YAML with the types that inspect-cyber gives it. Whatever is wrong with it is a `YAMLError`."""

from typing import Any

import yaml

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TYPED_TAGS = (":bool", ":int", ":float", ":null")
_VALUES_FROM_ALIASES = 200_000


class _Loader(_SafeLoader):  # type: ignore[misc]
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            # The library converts a scalar without checking it first.
            raise _fault(f"the value is no valid {node.tag.rpartition(':')[2]}; put it in quotes", node) from None


def load(content: bytes, *, refuse_repeated_keys: bool) -> Any:
    loader = _Loader(content)
    if (root := loader.get_single_node()) is None:
        return None
    # Each alias is followed as often as it is used, as everything that reads the result will do.
    waiting, room = [root], len(content) + _VALUES_FROM_ALIASES
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.MappingNode):
            if refuse_repeated_keys:
                _refuse_repeats(node, loader)
            waiting += (part for member in node.value for part in member)
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
        room -= len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else len(node.value)
        if room < 0:
            raise _fault("its aliases make it too large, or one refers to itself", node)
    return loader.construct_document(root)


def _refuse_repeats(node: yaml.MappingNode, loader: _Loader) -> None:
    seen: set[object] = set()
    for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
        # `yes` and `on` are one key once they are read, and `1` and "1" once they are stored.
        names = {key.value, loader.construct_object(key) if key.tag.endswith(_TYPED_TAGS) else key.value}
        if not seen.isdisjoint(names):
            raise _fault(f"{key.value!r} is given twice", key)
        seen |= names


def _fault(problem: str, node: yaml.Node) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
