"""Sphinx's settings, for `make docs`."""

project = "nearkin"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", project, False
default_role = "literal"
myst_heading_anchors = 3
autodoc_default_options = {"members": True}
autodoc_member_order, autodoc_typehints, autodoc_inherit_docstrings = "bysource", "none", False
