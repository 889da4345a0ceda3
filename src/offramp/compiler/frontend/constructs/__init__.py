"""Directives to IR. `dispatch` is the way in."""
