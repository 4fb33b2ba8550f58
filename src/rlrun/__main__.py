"""The process of the `rlrun` command."""

import gc


def main() -> None:
    # Importing JAX and tracing make a million objects that stay, and the collector would go
    # through them again and again, and once more at the exit.
    gc.set_threshold(10_000)
    from rlrun.cli.app import app

    try:
        app(prog_name="rlrun")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
