"""The three stages (weighting, filtering, back-projection) on a CPU and on a GPU. Back ends never touch files."""
