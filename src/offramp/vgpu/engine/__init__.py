"""What runs a launch: the scheduler, the memory system and the checkers, in the compiled subset of Python.

A set of lanes is an integer with one bit for each. Loops over one take the lowest bit and then clear it.
"""
