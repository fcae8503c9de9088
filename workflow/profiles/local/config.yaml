# One machine. `foldcast run` uses this unless it is given another profile.
cores: all
scheduler: greedy
