defaults:
  - run
  - _self_

sweep: null # the `out` of a multirun
out: ${sweep}/summary
