"""A case's images on its page: what is shown, the data of the viewer, and still pictures."""
