"""The typed, structured IR that lies between Python and LLVM."""
