"""The process of the `rlrun` command."""

from rlrun.system.process import rare_garbage_collection


def main() -> None:
    with rare_garbage_collection():
        from rlrun.cli.app import app

        app(prog_name="rlrun")


if __name__ == "__main__":
    main()
