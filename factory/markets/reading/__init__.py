"""The parts of reading a price file. `price_files.read` puts them together."""
