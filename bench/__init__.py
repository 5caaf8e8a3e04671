"""Measures Starling side by side with its peers."""
