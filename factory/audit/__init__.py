"""Export a seat's record, and check such a file without trusting whoever made it."""
