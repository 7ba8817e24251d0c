# The same steps, small: for trying things out, and too little for a result.
name: quick
effort: 0.2
explained: 5
