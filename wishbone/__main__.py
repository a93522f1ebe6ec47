from wishbone.cli import main

main()
