# For trying things out; too little for a result.
name: quick
effort: 0.2
