"""What changed between runs, and whether data meets its expectations."""
