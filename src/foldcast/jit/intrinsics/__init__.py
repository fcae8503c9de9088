"""LLVM intrinsics that only some kernels inline. Those name the file as a dependency."""
