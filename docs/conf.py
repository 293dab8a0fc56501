"""The settings of the manual's site, which `make docs` builds."""

from importlib.metadata import version as installed_version

project = html_title = "darts-ext"
release = installed_version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 4  # so that links to headings are checked, and are those of plain Markdown

default_role = "literal"
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def setup(app):
    """Send the README's link to the changelog to the site's own page."""

    def relink(app, path, parent, text):
        text[0] = text[0].replace("(CHANGELOG.md)", "(docs/changelog.md)")

    app.connect("include-read", relink)
