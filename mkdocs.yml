site_name: fgrad
site_description: Automatic differentiation of NumPy programs, compiled to native code
theme:
  name: material
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
nav:
  - Getting started: index.md
  - Transforms: transforms.md
  - Variables: variables.md
  - Promises, errors and settings: errors.md
  - NumPy functions: numpy.md
  - Linear algebra: linalg.md
  - Special functions and distributions: scipy.md
  - Differential equations: odes.md
  - Fitting scientific models: fitting.md
  - Callbacks and debugging: debugging.md
  - Sparse derivatives and matrices: sparse.md
  - Random numbers: random.md
  - Training neural networks: training.md
  - Checkpoints: checkpoints.md
  - GPUs: cuda.md
  - Several processes: distributed.md
  - PyTorch scripts: pytorch.md
  - TensorFlow 1 scripts: tensorflow.md
  - Paddle Fluid scripts: fluid.md
  - Performance: performance.md
  - Architecture: architecture.md
