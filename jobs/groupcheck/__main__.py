from groupcheck.cli.commands import main

main()
