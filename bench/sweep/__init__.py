"""`starling bench`: times the apps over a grid of settings, checks each answer, draws a report."""
