"""Where bars come from: files, DataFrames and simulation."""
