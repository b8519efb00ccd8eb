"""What the density methods return."""
