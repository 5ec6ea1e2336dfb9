"""One run: its set-up, its loop, its scores, its record and its checkpoint."""
