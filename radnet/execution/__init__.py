"""Where and how work runs: workers, the cache, the output folder and progress."""
