import sys

from footwork.cli import main

sys.exit(main())
