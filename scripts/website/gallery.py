"""A page for each script in examples/, with what it prints and draws, and a page of cards."""

import ast
import html
import logging

from website.examples import EXAMPLES, arguments, obstacle, run

LOG = logging.getLogger("mkdocs.plugins.gallery")
INTRODUCTION = """# Gallery

These are the scripts in `examples/`. Their output and plots were made when this site was built.
To run one in a clone, first `pip install ".[examples]"`, or `".[gpt2]"` for GPT-2.
"""


def navigation():
    return [
        {"All examples": "gallery/index.md"},
        *({f"{n}.py": f"gallery/{n}.md"} for n in EXAMPLES),
    ]


def fenced(language, text):
    return f"````{language}\n{text.rstrip()}\n````"


def files():
    """The contents of each file, by its path in the site."""
    made, cards = {}, []
    for name, path in EXAMPLES.items():
        source = path.read_text("utf-8")
        summary = " ".join(ast.get_docstring(ast.parse(source)).split("\n\n")[0].split())
        command = fenced("sh", f"python examples/{name}.py {arguments(name)}")
        page, card = [f"# {name}.py", summary, command], [f"**[{name}.py]({name}.md)**", summary]
        if obstacle(name):
            page.append(f"This example did not run when the site was built. {obstacle(name)}")
        else:
            LOG.info("Running examples/%s.py", name)
            output, plots = run(name)
            made |= {f"gallery/{name}/{plot}": picture for plot, picture in plots.items()}
            pictures = [f"![What {name}.py draws]({name}/{plot})" for plot in plots]
            page += ["## Output", *pictures, fenced("text", output)]
            ending = "&#10;".join(map(html.escape, output.splitlines()[-6:]))
            card.append(f"[{pictures[0]}]({name}.md)" if plots else f"<samp>{ending}</samp>")
        made[f"gallery/{name}.md"] = "\n\n".join([*page, "## Source", fenced("python", source)])
        cards.append("-   " + "\n\n    ".join(card))
    grid = ['<div class="grid cards gallery" markdown>', *cards, "</div>"]
    return made | {"gallery/index.md": "\n\n".join([INTRODUCTION, *grid])}
