from lonas.cli.main import main

main()
