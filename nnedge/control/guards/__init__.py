"""Guards: each watches one kind of fault, and says in plain words what it sees."""
