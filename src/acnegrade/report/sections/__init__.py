"""The report's sections. Each turns results into blocks; an empty one is left out."""
