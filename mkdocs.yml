site_name: fgrad
site_description: Automatic differentiation of NumPy programs, compiled to native code
theme:
  name: material
  font: false
  icon:
    logo: material/triangle-down-outline
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light colours}
extra_css: [assets/site.css]
hooks: [scripts/website/hooks.py]
watch: [examples, src]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            extensions: [scripts/website/made_at_import.py]
            filters:  # Private names, and the methods that only fgrad itself calls.
              - "!^_"
              - "!^(check_alive|exported_value|extra_repr|known_value|recipe|view_by|why_unknown|wrap)$"
            heading_level: 3
            line_length: 80
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
markdown_extensions:
  - md_in_html
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
nav:  # The hooks add the gallery and the API reference.
  - Start:
      - Getting started: index.md
      - Promises, errors and settings: errors.md
      - Performance: performance.md
      - Architecture: architecture.md
  - Guide:
      - Transforms: transforms.md
      - Callbacks and debugging: debugging.md
      - Arrays:
          - NumPy functions: numpy.md
          - Linear algebra: linalg.md
          - Special functions and distributions: scipy.md
          - Random numbers: random.md
      - Science:
          - Fitting scientific models: fitting.md
          - Differential equations: odes.md
          - Sparse derivatives and matrices: sparse.md
      - Learning:
          - Variables: variables.md
          - Training neural networks: training.md
          - Checkpoints: checkpoints.md
      - Hardware:
          - Several processes: distributed.md
          - GPUs: cuda.md
  - Porting:
      - Coming from JAX: jax.md
      - Coming from autograd: autograd.md
      - PyTorch scripts: pytorch.md
      - TensorFlow 1 scripts: tensorflow.md
      - Paddle Fluid scripts: fluid.md
