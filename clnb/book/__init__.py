"""What only the book's chapters use: the papers' figures, diagrams, exercises and timing."""
