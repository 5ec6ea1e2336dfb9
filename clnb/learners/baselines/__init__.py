"""The reference points: no defence, no sharing, and all the data at once."""
