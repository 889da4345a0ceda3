"""Python functions to typed IR. `functions` is the way in."""
