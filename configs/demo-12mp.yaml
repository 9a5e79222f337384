# The demo at a real camera's size: 12 megapixels, with the head in half of the frame.
#   snakemake --cores 8 --configfile configs/demo-12mp.yaml
study: demo-12mp
run: [global, count_rule, lens_grf]

cohorts:
  demo:
    drawing: {subjects: 14, duplicates: 4, size: 3650, framing: 0.5}
    lesion_size: 76  # so the detector sees each photo at 1,345 pixels, in nine tiles
    transfer_to: []
