"""Attack a throwaway vault, and show what its policy stops."""
