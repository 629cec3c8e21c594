"""A command is a function from its options to a `Reply`.

Each imports its work only when it runs, so that --help stays quick.
"""
