"""From stored pixel values to attenuation: what is measured once for a scan, before any slab."""
