"""Formulas become MathML as the site is built, so that a page needs no script and no font."""

import html
import re

from latex2mathml.converter import convert

# What the Arithmatex extension makes of `$...$` and `$$...$$`.
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def to_mathml(page):
    def replace(found):
        tag, latex = found.groups()
        formula = convert(html.unescape(latex), display="block" if tag == "div" else "inline")
        return f'<{tag} class="formula">{formula}</{tag}>'

    return FORMULA.sub(replace, page)
