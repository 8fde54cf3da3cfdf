"""Evaluates lowered code without running it. It knows Python, and nothing of numpy, Paddle or test runners."""
