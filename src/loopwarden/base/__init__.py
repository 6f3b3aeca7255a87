"""Plumbing that knows no plant: errors, files, text, times, compiling, hashing and snapshots."""
