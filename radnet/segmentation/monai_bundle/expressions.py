"""The `$` expressions of a bundle that only compute a value. None is given to Python to run."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

_REFERENCE = re.compile(r"""("[^"]*"|'[^']*')|@((?:\w|#|::)+)""")
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}
# `monai.utils.CommonKeys.IMAGE` stands for "image", and `torch.float32` for "float32".
_CONSTANT = re.compile(r"(?:monai\.utils\.(?:enums\.)?CommonKeys|torch|numpy|np)\.(\w+)")


class UnknownExpressionError(Exception):
    """An expression has a part that `evaluate` does not know."""


def evaluate(
    text: str, item: Callable[[str], Any], functions: Mapping[str, Callable[..., Any]]
) -> Any:
    """The value of an expression, in which `item` gives that of each `@id`.

    It may hold literals, arithmetic, subscripts, `if ... else`, `.to(device)` and calls of
    `functions`, whose keywords are left out.
    """

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.List(parts) | ast.Tuple(parts):
                return [value(part) for part in parts]
            case ast.Dict(keys, parts):
                return {key and value(key): value(v) for key, v in zip(keys, parts, strict=True)}
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return not value(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value(left), value(right))
            case ast.IfExp(test, then, otherwise):
                return value(then if value(test) else otherwise)
            case ast.Subscript(whole, key):
                return value(whole)[value(key)]
            case ast.Attribute() if found := _CONSTANT.fullmatch(ast.unparse(node)):
                return found[1].lower()
            case ast.Call(ast.Name("_item"), [ast.Constant(str(name))]):
                return item(name)
            case ast.Call(ast.Attribute(network, "to"), [ast.Call(ast.Name("_item"))], []):
                return value(network)
            case ast.Call(function, arguments) if ast.unparse(function) in functions:
                return functions[ast.unparse(function)](*map(value, arguments))
        raise UnknownExpressionError

    python = _REFERENCE.sub(lambda found: found[1] or f"_item({found[2]!r})", text)
    try:
        return value(ast.parse(python.strip(), mode="eval").body)
    except SyntaxError as error:
        raise UnknownExpressionError from error
