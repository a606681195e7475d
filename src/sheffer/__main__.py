from sheffer.cli import main

main()
