site_name: gcl_dyn
use_directory_urls: false  # so that site/index.html can be read without a server

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            filters: ["!^_"]

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - gallery.md
      - mathematics.md
  - Guides:
      - choosing.md
      - data.md
      - extending.md
      - diffrax.md
      - scale.md
      - accelerators.md
  - The command line:
      - experiments.md
      - output.md
      - sweeps.md
      - saving.md
  - What is built in:
      - processes.md
      - tasks.md
      - formats.md
      - models.md
      - learners.md
      - analysis.md
      - figures.md
  - Measurements:
      - results.md
      - speed.md
  - API:
      - api/solving.md
      - api/learners.md
      - api/processes.md
      - api/datasets.md
      - api/models.md
      - api/analysis.md
      - api/plot.md
      - api/experiments.md
  - architecture.md
