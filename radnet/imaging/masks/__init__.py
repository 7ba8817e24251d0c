"""Reading the masks that users bring."""
