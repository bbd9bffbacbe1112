"""The numbers that `[outputs]` asks of a solution, each with an estimate of its error."""
