"""The site file and register maps: what the owner knows and the traffic cannot tell."""
