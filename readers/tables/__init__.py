"""Tables, read from files as people save them.

bytes -> text (blocks) -> records (records, layout) -> blocks of cells (source) -> table
"""
