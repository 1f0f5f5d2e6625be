from nnedge.cli import main

main()
