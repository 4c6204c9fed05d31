"""The same as `gensweep train`."""

import sys

from gensweep.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
