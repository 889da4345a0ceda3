"""The text of a directive, read and checked against one table that serves both standards."""
