"""What is known of Paddle and of its tests' libraries. `harness`, `call_scan` and `op_definitions` need no libcst."""
