from saplens.cli import main

main()
