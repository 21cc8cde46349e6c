"""Runs two commits on the same files and topics, and lists where their outputs differ.

    make compare BASE=main                    this checkout against main
    make compare BASE=main ARGS="--only files"    the quick half, without a broker

It is for changes of speed or structure, which should change no output. It uses the commits only as
users do: through the command line, HTTP, the state's file and the public Python names.
"""
