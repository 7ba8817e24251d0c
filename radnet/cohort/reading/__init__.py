"""Reading a table's cells, headers and ids, however it was saved."""
