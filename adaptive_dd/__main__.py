from adaptive_dd.cli.main import main

main()
