# The paper's curvature claims, judged by the authors' own design with foldcast's pt and sl beside
# it, and the control that separates the normals from the absence of coordinates. Add your `series`
# of real brains; without any, fsaverage5 is the only real test set.
grid:
  # The authors' networks train on whole spheres, so no cortex here is thin enough to be a sector.
  shapes: [sphere, ellipsoid, plate]
  thickness_mm: [1.0, 1.2, 1.4, 1.63]
  plate_thickness_mm: 1.0
  modulus_ratio: [0.65, 1.0]
  seeds: [0, 1]

mesh:
  patch_width: 24

simulation:
  frames: 60

learning:
  models: [authors_pt, authors_sl, authors_control, pt, sl]
  seeds: [0, 1]
  authors_curvature:
    steps: 40_000
    latent_frames: 32
  curvature:
    steps: 12_000
    patches: 2
    learning_rate: 0.002
    latent_frames: 32
  forecast:
    steps: 4000
    growth_step: 0.03333 # two frames, and one week
    learning_rate: 0.004
    latent_frames: 32
  analyses:
    steps: 2000
  evaluation:
    cases: 4
    frames: 5
    starts: 2
    horizon: 5
    shape_steps: [1, 3, 5]
