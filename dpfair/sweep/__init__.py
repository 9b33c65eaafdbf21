"""From a command line to stored results: compose the runs, pack them, launch them and keep what they give."""
