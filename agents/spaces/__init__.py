"""Translation between gymnasium spaces and the flat numbers that networks take and give."""
