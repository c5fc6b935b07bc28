from coward_cli.main import main

main()
