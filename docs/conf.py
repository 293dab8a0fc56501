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
