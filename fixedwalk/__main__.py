"""Run the command line as ``python -m fixedwalk``."""

from fixedwalk.cli.main import main

if __name__ == "__main__":
    main()
