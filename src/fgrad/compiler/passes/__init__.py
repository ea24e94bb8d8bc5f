"""Passes from IR to IR. Each is a pure function that changes no answer."""
