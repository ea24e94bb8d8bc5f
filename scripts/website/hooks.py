"""The entry points that mkdocs.yml names."""

import sys
from pathlib import Path

from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

sys.path.insert(0, str(Path(__file__).parents[1]))

from website import gallery, mathematics, reference


def on_config(config):
    config.nav += [{"Gallery": gallery.navigation()}, {"API": reference.navigation()}]


@event_priority(50)  # Before the plugins, which must see these pages too.
def on_files(files, config):
    for name, content in (gallery.files() | reference.files()).items():
        files.append(File.generated(config, name, content=content))


def on_page_content(html, **_):
    return mathematics.to_mathml(html)
