"""NumPy on whole arrays. `lazy` explains how an expression becomes one nest of loops; `table` lists the functions."""
