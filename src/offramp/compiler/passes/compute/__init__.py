"""Makes regions and kernels of code whose parallelism is left to the compiler. `stages` is the way in."""
