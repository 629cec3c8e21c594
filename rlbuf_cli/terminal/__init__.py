"""What people see. Results go to stdout; progress and messages go to stderr."""
