from vsr_sdk.cli.main import run

run()
