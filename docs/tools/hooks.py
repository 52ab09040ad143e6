"""Makes the manual's links to source files work in the site, as they do in a checkout.

Each file that a page links to becomes a page of the site. A link to a missing file is left as it
is, so that MkDocs reports it.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
SOURCE_LINK = re.compile(r"\]\(\.\./\.\./([^)]+)\)")


def on_files(files, config):
    pages = files.documentation_pages()
    for name in {name for page in pages for name in SOURCE_LINK.findall(page.content_string)}:
        if (path := ROOT / name).is_file():
            source = f"````{path.suffix[1:]}\n{path.read_text(encoding='utf-8')}````"
            content = f"---\nsearch:\n  exclude: true\n---\n# {name}\n\n{source}\n"
            uri, inclusion = f"source/{name}.md", InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, uri, content=content, inclusion=inclusion))


def on_page_markdown(markdown, **_):
    def to_page(link):
        return f"](../source/{link[1]}.md)" if (ROOT / link[1]).is_file() else link[0]

    return SOURCE_LINK.sub(to_page, markdown)
