"""Models of numpy, Paddle and its harness."""
