"""Trained subnets on their partition, their correction, and their stored forms."""
