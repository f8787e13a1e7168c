"""The entry point of `python -m groupcheck.training`."""

from groupcheck.cli.without_spark import main

if __name__ == "__main__":
    main()
