"""MkDocs hooks that add the repository's top-level pages and examples to the manual's site.

The pages link to these files by their place in the repository, so that they also work on a code
host. On the site the files stand beside the index, and the links are changed to match.
"""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
PAGES = ["CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"]
ADDED = PAGES + [f"examples/{path.name}" for path in sorted(ROOT.glob("examples/*.py"))]
_UP_TO_ADDED = re.compile(rf"\.\./(?={'|'.join(map(re.escape, ADDED))})")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name in ADDED:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    if page.file.src_uri in PAGES:
        return markdown.replace("](docs/", "](")
    return _UP_TO_ADDED.sub("", markdown)
