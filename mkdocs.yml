site_name: Canter
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: material
  font: false # so that the site asks no other host for anything
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}
extra_css: [style.css]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true, toc_depth: 3}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_if_no_docstring: true
            show_labels: false
            show_attribute_values: false
            group_by_category: false
            show_bases: false
            separate_signature: true
            filters: ["!^_"]
            heading_level: 3
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - index.md
  - Start:
      - migrating.md
      - training.md
      - environments.md
      - units.md
      - algorithms.md
  - Learn:
      - value-learners.md
      - policy-gradients.md
      - ppo.md
      - actor-critics.md
      - model-based.md
      - imitation.md
      - teams.md
      - action-bounds.md
      - cost-limits.md
      - data.md
      - offline.md
  - Run:
      - run-folders.md
      - many-runs.md
      - scale.md
      - reports.md
      - deploying.md
  - Look inside:
      - extending.md
      - architecture.md
      - reference.md
      - results.md
      - performance.md
