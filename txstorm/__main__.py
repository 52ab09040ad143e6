import sys

from txstorm.cli.main import main

sys.exit(main())
