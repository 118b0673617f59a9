"""A source's structure: what is left without its numbers, comments, ranges and market."""

import ast

from assay.sandbox.child.outline import Outline, assignments, number
from assay.sandbox.child.tree import Visit


def structure(visits: list[Visit], outline: Outline) -> tuple[str, list[float]]:
    """The tree as words, and its numbers. Not `ast.dump`, which changes with Python's version."""
    ignored = {
        statement
        for statement in outline.strategy.body
        if [name for name, _ in assignments(statement)] in (["market"], ["ranges"])
    }
    words, numbers = [], []
    skip_below = None
    for node, _, _, _, depth in visits:
        if skip_below is not None and depth > skip_below:
            continue
        skip_below = depth
        if node in ignored or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            continue
        if (value := number(node)) is not None:
            words.append(f"{depth}#")
            numbers.append(float(value))
            continue
        skip_below = None
        words.append(f"{depth}{type(node).__name__}{_detail(node)}")
    return " ".join(words), numbers


def _detail(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return f":{name}"
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.alias(name=name):
            return f":{name}"
        case ast.keyword():
            return f":{node.arg}"
        case ast.Constant(value=str() | bool() | None):
            return f":{node.value!a}"
        case ast.BinOp() | ast.BoolOp() | ast.UnaryOp() | ast.AugAssign():
            return f":{type(node.op).__name__}"
        case ast.Compare():
            return "".join(f":{type(operator).__name__}" for operator in node.ops)
    return ""
