from vsr_sdk.cli.main import main

main(prog_name="vsr-sdk")
