"""Sphinx's settings. ``make docs`` builds the site."""

from importlib.metadata import version as installed

project, release = "fastmlp", installed("fastmlp")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
html_static_path = html_css_files = ["site.css"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator"}
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"


def setup(app):
    def is_routing(app, what, name, *_):
        """scikit-learn adds these to every estimator, with docstrings that link into its own site."""
        return name.endswith(("_request", "_routing")) or None

    app.connect("autodoc-skip-member", is_routing)
