"""SciPy's functions, on arrays that can be traced. Needs the `scipy` extra."""
