from corr_demo.cli import main

main()
