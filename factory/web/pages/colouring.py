"""Source in colour, and the language's reference, as HTML."""

from functools import cache

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from assay.strategies import language_reference

# The lexer's time grows with the square of some lines, such as one of nothing but spaces.
_MOST_CHARS, _MOST_LINE_CHARS = 8_000, 300


def coloured(source: str) -> Markup:
    """A regular expression finds the words: nothing is parsed. A long source stays plain."""
    if len(source) > _MOST_CHARS or max(map(len, source.split("\n"))) > _MOST_LINE_CHARS:
        return escape(source)
    lexer = PythonLexer(stripnl=False, ensurenl=False)
    return Markup(highlight(source, lexer, HtmlFormatter(nowrap=True)))


@cache
def reference() -> Markup:
    options = {"html": False, "highlight": lambda code, *_: str(coloured(code))}
    return Markup(MarkdownIt("commonmark", options).render(language_reference()))
