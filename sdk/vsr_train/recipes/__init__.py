"""A preset's name in, its settings out. What is true only of GRID or LRW lives here."""
