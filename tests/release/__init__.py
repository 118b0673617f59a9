"""What a release promises, and the means of holding the program to it."""
