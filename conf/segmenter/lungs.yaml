# The aerated lungs of a whole chest CT, by their density. It needs no weights and no masks.
name: lungs
