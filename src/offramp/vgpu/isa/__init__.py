"""What each PTX instruction means: the opcode table, and the native handlers that are generated from it."""
