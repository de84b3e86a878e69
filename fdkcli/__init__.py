"""Cone-beam CT reconstruction by the Feldkamp-Davis-Kress method."""

__version__ = "0.1.0"
