"""From the text of a problem file, and the files that it names, to a `Problem`."""
