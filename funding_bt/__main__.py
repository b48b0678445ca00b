from funding_bt.cli.main import run

run()
