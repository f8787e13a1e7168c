"""The entry point of `python -m groupcheck.training`."""

from groupcheck.cli.torchrun import main

if __name__ == "__main__":
    main()
