# What every command takes.
out: runs/${now:%Y-%m-%d_%H-%M-%S} # a multirun writes each job to out/0, out/1, ...
overwrite: false # replace the results of an earlier run in `out`
seed: 0
device: auto # a GPU when there is one; or cpu, cuda, cuda:1
workers: auto # processes, and auto is one for each core; or a Dask scheduler's address or file
cache: auto # a folder; auto is the user's cache folder; none keeps nothing

# radnet fills `out` itself.
hydra:
  run: { dir: . }
  sweep: { dir: ., subdir: "" }
  output_subdir: null
