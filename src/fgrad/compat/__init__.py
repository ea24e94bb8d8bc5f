"""Dialects: the spellings of other frameworks, on the one facade."""
