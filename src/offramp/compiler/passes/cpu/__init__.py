"""Threads and vectors for the CPU, and what makes its loops fast."""
