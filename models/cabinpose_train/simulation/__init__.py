"""Labelled depth images of simulated people in simulated cabins."""
