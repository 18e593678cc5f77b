"""Calls a captured op again, alone, and writes a reproducer for it. Runs in the traced program's Python."""
