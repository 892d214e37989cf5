"""What users type and save for the command line: KEY=VALUE pairs, and config files."""

import ast
import json
import re
import tomllib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from canter.core.errors import OptionError
from canter.runs.migration import with_old_preset
from canter.system.files import DEEPEST_NESTING, check_nesting

LARGEST_CONFIG_BYTES = 100_000
MOST_VALUES = 100_000
_RECORDS = "format", "versions", "digests", "changes"  # of a run, and no options


def split_pairs(pairs: Iterable[str] | None, flag: str) -> dict[str, str]:
    found = {}
    for pair in pairs or ():
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise OptionError(f"{flag} takes KEY=VALUE, not {pair!r}.")
        found[key] = text
    return found


def read_pairs(pairs: Iterable[str] | None, flag: str) -> dict[str, Any]:
    return {key: read_literal(text) for key, text in split_pairs(pairs, flag).items()}


def split_values(text: str) -> list[str]:
    """Split at the commas outside brackets, so that a value may be a list."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "[({") - (letter in "])}")
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts if part.strip()]


def read_literal(text: str) -> Any:
    """Read it as JSON or as a Python literal, and as text if it is neither."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return read(text)
    return text


def as_keywords(given: dict[Any, Any]) -> dict[str, Any]:
    """`Learning-Rate` is `learning_rate`."""
    return _once((re.sub("[- ]", "_", str(key).strip().lower()), v) for key, v in given.items())


def _once(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise OptionError(f"{key} is given twice.")
        found[key] = value
    return found


class _Yaml(yaml.SafeLoader):
    """It reads 1e-3 as a number, and refuses a repeated key."""

    def __init__(self, text: str):
        super().__init__(text)
        self._depth = self._values = 0
        self._sizes: dict[int, int] = {}  # of each finished node, with its aliases written out

    def compose_node(self, parent: Any, index: Any) -> Any:
        before, self._depth = self._values, self._depth + 1
        if self._depth > DEEPEST_NESTING + 1:
            raise RecursionError
        is_alias = self.check_event(yaml.AliasEvent)
        node: Any = super().compose_node(parent, index)
        # A few lines of aliases can stand for gigabytes, and one inside its own value for ever.
        self._values += self._sizes.get(id(node), MOST_VALUES) if is_alias else 1
        if self._values > MOST_VALUES:
            raise OptionError(f"its aliases stand for more than {MOST_VALUES:,} values.")
        if isinstance(node, yaml.MappingNode):
            _once((key.value, None) for key, _ in node.value if isinstance(key.value, str))
        self._sizes[id(node)], self._depth = self._values - before, self._depth - 1
        return node


_Yaml.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)

_READERS = {
    ".toml": tomllib.loads,
    ".json": lambda text: json.loads(text, object_pairs_hook=_once),
    ".yaml": lambda text: _Yaml(text).get_single_data(),
    ".yml": lambda text: _Yaml(text).get_single_data(),
}


def read_config(path: Path, prepare: Callable[[str], str] = str) -> dict[str, Any]:
    """Return the keywords in a TOML, YAML or JSON file. A run's own config.json is such a file."""
    given = read_file(path, prepare)
    try:
        keywords = as_keywords(given)
    except OptionError as error:
        raise OptionError(f"Cannot read {path}: {error}") from None
    if keywords.get("format") == 1:
        keywords = with_old_preset(keywords)
    return {key: value for key, value in keywords.items() if key not in _RECORDS}


def read_file(path: Path, prepare: Callable[[str], str] = str) -> dict[Any, Any]:
    read = _READERS.get(path.suffix.lower())
    if read is None:
        raise OptionError(
            f"The name of a config file ends in {', '.join(_READERS)}, unlike {path}."
        )
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_CONFIG_BYTES + 1)
        if len(content) > LARGEST_CONFIG_BYTES:
            raise OptionError(f"a config file has at most {LARGEST_CONFIG_BYTES:,} bytes.")
        given = read(prepare(content.decode("utf-8-sig")))
        if not isinstance(given, dict | None):
            raise OptionError(f"it holds a {type(given).__name__}, not options by name.")
        check_nesting(given)
        return given or {}
    except UnicodeDecodeError:
        cause = "save it as UTF-8."
    except RecursionError:
        cause = f"its values are nested more than {DEEPEST_NESTING} deep."
    except (OSError, ValueError, yaml.YAMLError, OptionError) as error:
        cause = str(getattr(error, "strerror", error))
    except (LookupError, AttributeError):  # PyYAML's, for a value such as `!!bool maybe`
        cause = "a value does not fit the !!tag before it."
    raise OptionError(f"Cannot read {path}: {cause}")
