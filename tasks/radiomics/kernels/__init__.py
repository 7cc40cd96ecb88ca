"""Compiled loops. Importing a module here loads its kernels, or compiles them the first time."""
