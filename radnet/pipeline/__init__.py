"""One case from its files to its scan, mask and features. It is cached, and knows no outcome."""
