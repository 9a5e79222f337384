"""The report's sections. Each turns results into blocks, and yields none if it has nothing to say."""
