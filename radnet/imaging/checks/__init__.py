"""Quality checks of scans."""
