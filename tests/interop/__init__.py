"""Tests that use the program together with Python tools."""
