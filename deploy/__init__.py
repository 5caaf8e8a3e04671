"""Putting Starling on boards, real or virtual."""
