"""The loop IR: buffers, kernels and control flow, and the passes that fuse and arrange them."""
