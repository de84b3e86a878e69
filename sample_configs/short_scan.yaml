# A short scan into 16-bit slices: the first 200° of the scan that `fdk demo` writes.
#   fdk demo
#   fdk reconstruct sample_configs/short_scan.yaml
# Nothing says "short": that is worked out from the angles.

input:
  projections: ../fdk_demo/proj
  count: 200          # only the first so many images
  air_level: 60100    # the open beam's pixel value, where there are no flats
  darks: ../fdk_demo/dark.tif

geometry:
  source_to_axis_mm: 1000
  source_to_detector_mm: 1500
  pixel_size_mm: 2.133333

angles:
  step_deg: 1
  direction: cw

volume:
  size: [192, 192, 64]  # x, y, z; the default just covers the field

output:
  dtype: uint16
  window: [-0.005, 0.025]  # in 1/mm; the same window makes scans comparable
