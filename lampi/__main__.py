from lampi.cli import main

main(prog_name="lampi")
