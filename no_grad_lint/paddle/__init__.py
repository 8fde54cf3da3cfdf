"""What is known of Paddle and the libraries of its tests. `harness` and `op_definitions` do not load libcst."""
