"""From a scan to a finished folder, a slab at a time."""
