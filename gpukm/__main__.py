from gpukm.cli import main

main(prog_name="gpukm")
