"""The LLVM and Numba code. Nothing here is imported until a job is large enough to need it."""
