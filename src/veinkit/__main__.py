from veinkit.cli.main import main

main()
