"""Python expressions in a config's strings, such as "dict(net_arch=[64])": parsed, never run."""

import ast
import warnings
from typing import Any

from canter.core.errors import OptionError


def read_expression(name: str, text: str) -> Any:
    """Read literals and dict(...).

    A class or function stands as its last name: nn.ReLU is "ReLU".
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # about its syntax
            return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise OptionError(
            f"{name} may hold only literals, names and dict(...), since nothing in a file is "
            f"evaluated. It is {text[:200]!r}."
        ) from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]) if all(k.arg for k in node.keywords):
            return {keyword.arg: _value(keyword.value) for keyword in node.keywords}
        case ast.Dict():
            return dict(zip(map(_value, node.keys), map(_value, node.values), strict=True))
        case ast.List() | ast.Tuple():
            return [*map(_value, node.elts)]
        case ast.Name():
            return node.id
        case ast.Attribute(value=ast.Name() | ast.Attribute()) if _value(node.value):
            return node.attr
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError
