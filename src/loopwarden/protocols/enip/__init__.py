"""EtherNet/IP and CIP."""
