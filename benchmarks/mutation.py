"""Each way to take one guard out of a contract's source."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vyper import ast

# Without this line the lock stays shut for the rest of the transaction: stricter, not looser.
_UNLOCK = "self.entered = False"


@dataclass(frozen=True)
class Mutant:
    """`hint` is a word that the test of this guard is likely to hold."""

    contract: str
    function: str
    kind: str
    removed: str
    hint: str
    source: str

    def __str__(self) -> str:
        return f"{self.contract}.{self.function}: {self.removed}"


def mutants_of(contract: str, source: str) -> Iterator[Mutant]:
    for function in ast.parse_to_ast(source).get_children(ast.FunctionDef):
        for kind, node, replacement, hint in _removals(function):
            yield Mutant(
                contract,
                function.name,
                kind,
                removed=_one_line(node.test if kind == "assertion" else node),
                hint=hint or function.name,
                source=_replaced(source, node, replacement),
            )


def _removals(function: Any) -> Iterator[tuple[str, Any, str, str]]:
    for node in function.get_descendants(ast.Assert):
        name = node.msg.get_descendants(ast.Str, include_self=True)[0].value
        # A transfer inside an assertion still happens. Only its answer goes unread.
        calls = node.test.get_descendants(ast.ExtCall, include_self=True)
        yield "assertion", node, f"unread: bool = {_one_line(node.test)}" if calls else "pass", name
        if isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And):
            for clause in node.test.values:
                yield "clause", clause, "True", name
    for node in function.get_descendants(ast.Expr):
        if _one_line(node).startswith(("self._", "extcall Registry")):
            yield "call", node, "pass", ""
    for node in function.get_descendants((ast.Assign, ast.AugAssign)):
        if _one_line(node).startswith("self.") and _one_line(node) != _UNLOCK:
            yield "write", node, "pass", ""


def _one_line(node: Any) -> str:
    start, end = _span(node.full_source_code, node)
    return " ".join(node.full_source_code[start:end].split())


def _replaced(source: str, node: Any, replacement: str) -> str:
    start, end = _span(source, node)
    return source[:start] + replacement + source[end:]


def _span(source: str, node: Any) -> tuple[int, int]:
    lines = source.splitlines(keepends=True)
    return (
        len("".join(lines[: node.lineno - 1])) + node.col_offset,
        len("".join(lines[: node.end_lineno - 1])) + node.end_col_offset,
    )
