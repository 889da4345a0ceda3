"""Turns syntax trees into the records that the engine runs: operands, control flow, linking."""
