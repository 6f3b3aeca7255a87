"""Raw values to named, typed tags."""
