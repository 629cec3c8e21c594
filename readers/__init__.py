"""Users' files, read as people save them: any table, and steps in other libraries' formats."""
