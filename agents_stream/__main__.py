from agents_stream.cli.main import main

main()
