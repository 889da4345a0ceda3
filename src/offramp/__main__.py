"""`python -m offramp` is the `offramp` command."""

import sys

from offramp.cli import main

if __name__ == "__main__":
    sys.exit(main())
