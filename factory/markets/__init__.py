"""Where bars come from: files, DataFrames, simulation and a home's store."""
