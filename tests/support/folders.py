import os


def nest(top, name, depth):
    """Makes folders within each other, deeper than a path can name, with a file in the last."""
    here = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=here)
        above, here = here, os.open(name, os.O_RDONLY, dir_fd=here)
        os.close(above)
    os.close(os.open("innermost", os.O_CREAT, 0o600, dir_fd=here))
    os.close(here)
