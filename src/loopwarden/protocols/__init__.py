"""The registry of industrial protocols, what they share, and a package for each."""
