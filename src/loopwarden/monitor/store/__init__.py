"""The monitor's SQLite database, which the console shares. All SQL is in this package."""
