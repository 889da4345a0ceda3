"""Low IR, which has no arrays, regions or unnumbered checks, to the text of an LLVM module."""
