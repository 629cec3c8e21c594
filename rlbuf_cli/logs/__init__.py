"""Recommenders: preparing a log as a spec asks, and using what was learned from it."""
