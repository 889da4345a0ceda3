"""Random programs, whose compiled results must equal plain Python's bit for bit. `python -m fuzzing` runs them."""
