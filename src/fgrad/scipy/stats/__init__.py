"""`scipy.stats`: densities and distribution functions that can be traced."""
