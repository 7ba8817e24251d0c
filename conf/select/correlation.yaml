# Of columns that correlate above the limit, the one that goes best with the outcome.
correlation:
  limit: 0.9
