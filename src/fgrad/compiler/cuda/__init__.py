"""The CUDA target: the loop IR as GPU kernels, and arrays in CuPy's memory."""
