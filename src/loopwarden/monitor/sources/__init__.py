"""Where a monitor's data comes from: an interface, or a folder of captures or of exports."""
