title: Continual Learning, Step by Step
author: the clnb contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", _build, _vendor, runs, build, dist]

# Pages show the notebooks' stored outputs. `make notebooks` renews them.
execute: {execute_notebooks: "off"}

# The GitHub workflow fills this in. To build with your own address, change it and run `make address`.
repository: {url: "https://github.com/YOUR_ACCOUNT/clnb", branch: main}
launch_buttons: {colab_url: "https://colab.research.google.com"}
html: {use_repository_button: true}

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, substitution]

sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions: {vendored: book, method_settings: book, attributes: book, reading_aids: book}
  recursive_update: true # or html_theme_options would drop the Colab button
  config:
    html_theme_options:
      navbar_persistent: [] # or the menu button is dead at phone width
    html_static_path: [book/static]
    html_css_files: [book.css]
    html_js_files: [mathjax-hub.js, book.js]
    html_search_scorer: book/search_scorer.js
    html_favicon: book/static/icon.svg
    myst_heading_anchors: 3
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    autodoc_member_order: bysource
    autodoc_inherit_docstrings: false
    autodoc_typehints: none
    autodoc_preserve_defaults: true
    default_role: code
