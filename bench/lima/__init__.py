"""A Mali-400 without the board: its real compiler, and an interpreter of the fragment code."""
