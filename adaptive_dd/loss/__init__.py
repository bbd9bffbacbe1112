"""The terms of the loss and their points, which both kinds of subnet share."""
