"""The parts of NumPy's functions that are better written as code than built as IR."""
