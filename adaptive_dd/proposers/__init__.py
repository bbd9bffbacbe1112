"""The sources of partitions to try, one in each file."""
