"""Measure the gate's error rates, by whole campaigns on markets whose truth is known."""
