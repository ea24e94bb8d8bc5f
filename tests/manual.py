"""Reads the manual's code blocks. As a script, runs those of one page and checks what they print.

The blocks of a page share a namespace. A page shows output in two ways, and both are checked:
a comment after a call of `print` is what that call prints, and a `text` block straight after a
`python` block is all that the block prints. In either, `...` stands for any text.
"""

import ast
import contextlib
import doctest
import io
import re
import sys
import tokenize
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

# The exit status when a block needs something that the `test` extra does not install.
INCOMPLETE = 77
OPTIONAL = {"torch", "mpi4py"}


class Block(NamedTuple):
    language: str
    line: int  # Of the opening fence, counting from 1.
    source: str
    output: str | None


def read_blocks(text):
    """A page's code blocks, each `python` one joined with the output that follows it."""
    blocks, tokens = [], MarkdownIt().parse(text)
    for before, token in zip([None, *tokens], tokens):
        if token.type not in ("fence", "code_block"):
            continue
        if token.info == "text" and before is not None and before.info == "python":
            blocks[-1] = blocks[-1]._replace(output=token.content)
        else:
            blocks.append(Block(token.info, token.map[0] + 1, token.content, None))
    return blocks


def promised_prints(source):
    """The comment after each call of `print`, by the line on which the call starts."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    prints = [call for call in calls if ast.unparse(call.func) == "print"]
    return {
        call.lineno: comments[call.end_lineno] for call in prints if call.end_lineno in comments
    }


def matches(shown, printed):
    # An error names the reader's file and line, which a page cannot know.
    shown, printed = (re.sub(r"\S+:\d+, in ", "", text).strip() for text in (shown, printed))
    return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


def run_page(page):
    """Yield a message for each output that differs from what the page shows."""
    by_line = defaultdict(io.StringIO)

    def recording_print(*values, **options):
        print(*values, **options)
        print(*values, **options | {"file": by_line[sys._getframe(1).f_lineno]})

    scope = {"__name__": "manual", "print": recording_print}
    for block in read_blocks(page.read_text("utf-8")):
        if block.language != "python":
            continue
        source = "\n" * block.line + block.source  # So that a traceback shows the page's lines.
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(source, str(page), "exec"), scope)
        if block.output is not None and not matches(block.output, output.getvalue()):
            yield f"{page}:{block.line} shows\n{block.output}but prints\n{output.getvalue()}"
        for line, shown in promised_prints(source).items():
            printed = " ".join(by_line[line].getvalue().splitlines())
            if not matches(shown, printed):
                yield f"{page}:{line} shows {shown!r} but prints {printed!r}"


def main(page):
    differs = False
    try:
        for message in run_page(Path(page)):
            differs = True
            print(message, file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        print(error, file=sys.stderr)
        return differs or INCOMPLETE
    return differs


if __name__ == "__main__":
    sys.exit(int(main(sys.argv[1])))
