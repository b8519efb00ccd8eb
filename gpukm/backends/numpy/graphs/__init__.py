"""Work on graphs and trees that takes about linear time. It runs on the host for every backend."""
