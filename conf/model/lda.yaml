name: lda
solver: svd
tol: 0.0001 # directions that vary less within the classes are dropped
space:
  tol: [0.0001, 0.1, 0.3, 0.6] # at 1 nothing is left
