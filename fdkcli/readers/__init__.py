"""Input files: images, tables of numbers and scanners' metadata."""
