"""Attackers who know how Coward works, short of its key."""
