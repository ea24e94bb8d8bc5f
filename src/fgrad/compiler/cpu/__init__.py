"""The CPU target: LLVM code for a loop program, and the runtime that it runs on."""
