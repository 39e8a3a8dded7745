"""Speakers and methods in, tables and plots of their error rates out."""
