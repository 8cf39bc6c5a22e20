"""Tells the types of files, with magika. Arguments: the files."""

import sys

from magika import Magika

results = Magika().identify_paths(sys.argv[1:])
print(*(result.output.label for result in results))
print(*(result.score for result in results))
