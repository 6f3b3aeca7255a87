"""Capture files to frames, their headers, and TCP reassembly. Nothing here knows a protocol."""
