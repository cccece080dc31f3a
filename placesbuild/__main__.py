from placesbuild.cli import main

main()
