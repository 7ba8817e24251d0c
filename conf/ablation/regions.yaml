# @package _global_
# With experiment=glioma_subtype: all, the three regions without the flags, and the whole tumour.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      groups.without: "[],[et,ed],[et,ed,tc,ncr]"
