"""Tables, read from files as people save them.

bytes -> text (unpacking) -> records (splitting, layout) -> blocks of cells (source) -> table
"""
