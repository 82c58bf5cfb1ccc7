from instrumenter.cli.main import main

main()
