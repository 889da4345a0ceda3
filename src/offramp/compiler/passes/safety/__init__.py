"""Passes that refuse a mistake, or keep a loop in order where it would otherwise be one."""
