"""The trader of a live home, as a service that can be left alone."""
