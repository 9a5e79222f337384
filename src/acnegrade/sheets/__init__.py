"""Text and tables as people save them. Importing this needs the standard library only."""
