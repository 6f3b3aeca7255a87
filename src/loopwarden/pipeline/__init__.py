"""The whole jobs: decode, learn, detect, and gather findings into incidents."""
