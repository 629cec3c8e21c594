"""Simulated users, fitted on a log, who are shown slates."""
