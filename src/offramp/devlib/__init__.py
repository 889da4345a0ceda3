"""The library that compiled code calls, itself written in the compiled subset of Python."""
