"""Where source, detector and voxels lie. docs/geometry.md fixes the frame and the signs."""
