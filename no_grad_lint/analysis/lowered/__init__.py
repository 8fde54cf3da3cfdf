"""Python in a small typed form of our own, with what each body may call, read and write. libcst ends here."""
