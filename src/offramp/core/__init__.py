"""What every other layer builds on: diagnostics, the GPU feature table, primitives and LLVM."""
