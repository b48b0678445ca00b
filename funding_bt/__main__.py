from funding_bt.cli.main import main

main()
