"""Policies from other stacks: reading their networks and configurations, and joining them into one graph."""
