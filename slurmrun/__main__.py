from slurmrun.cli import main

main(prog_name="slurmrun")
