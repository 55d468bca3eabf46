"""`python -m tripcoil`."""

import sys

from tripcoil._cli import main

if __name__ == "__main__":
    sys.exit(main())
