from no_grad_lint.cli import main

if __name__ == "__main__":
    main()
